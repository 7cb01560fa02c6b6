//! Checks the spelling of the credentials in `openclaw.json`.

use crate::diag::Problems;
use crate::document::{Node, misspelt_variable};

/// The credentials that we read. `*` is every key.
const PLACES: [&str; 12] = [
    "gateway.auth.token",
    "gateway.remote.token",
    "hooks.token",
    "hooks.gmail.pushToken",
    "models.providers.*.apiKey",
    "models.providers.*.headers.*",
    "channels.telegram.botToken",
    "channels.telegram.accounts.*.botToken",
    "channels.slack.botToken",
    "channels.slack.token",
    "channels.discord.botToken",
    "channels.discord.token",
];

/// `config` is as written, since a variable's own value may look like anything.
pub fn check(config: &Node, problems: &mut Problems) {
    for place in PLACES {
        let mut nodes = vec![config];
        for key in place.split('.') {
            let entries = nodes.into_iter().flat_map(Node::entries);
            nodes = entries.filter(|entry| key == "*" || *entry.key == key).map(|entry| &entry.value).collect();
        }
        problems.extend(nodes.into_iter().filter_map(|node| misspelt_variable(node.as_text()?, &node.span)));
    }
}

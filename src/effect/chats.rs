//! Which chat is the owner's, and in which chats the gateway hears an answer.

use serde_json::json;

use super::JobContext;
use crate::config::Snapshot;
use crate::event::action::{Destination, LAST, TERMINAL, plain_recipient};
use crate::event::{JobError, Text};
use crate::store::{self, Store};

const LAST_CHAT: &str = "last-chat";
/// The latest that is not the terminal, for when nobody is attached to that.
const LAST_REMOTE_CHAT: &str = "last-remote-chat";

pub async fn remember_chat(store: &Store, chat: &Destination) -> store::Result<()> {
    if chat.channel != TERMINAL {
        store.set_value(LAST_REMOTE_CHAT, json!(chat)).await?;
    }
    store.set_value(LAST_CHAT, json!(chat)).await
}

/// The chats that `openclaw.json` names as the owner's, on channels that can send; then the console.
pub fn owners_chats(snapshot: &Snapshot) -> impl Iterator<Item = Destination> {
    let is_configs = |name: &str| snapshot.rules.policy.channels.get(name).is_some_and(|info| !info.is_ours_alone);
    let working =
        snapshot.channels.iter().filter(move |(name, channel)| is_configs(name) && channel.outage().is_none());
    // One that the owner can answer comes first.
    let (hearing, deaf): (Vec<_>, Vec<_>) = working.partition(|(_, channel)| channel.owners.is_some());
    let chats = hearing
        .into_iter()
        .chain(deaf)
        .filter_map(|(name, channel)| Some(Destination::new(name, Some(Text::own(channel.default_chat.clone()?)))));
    chats.chain([Destination::console()])
}

/// Where a message will really go: `last` becomes the owner's latest chat, or else the first of [`owners_chats`].
pub async fn resolve(ctx: JobContext<'_>, destination: &Destination) -> Result<Destination, JobError> {
    let is_attached = ctx.services.terminal.receiver_count() > 0;
    let remembered = match destination.channel.as_str() {
        LAST => ctx.store.value(if is_attached { LAST_CHAT } else { LAST_REMOTE_CHAT }).await?,
        TERMINAL if !is_attached => return Ok(Destination::console()),
        _ => return Ok(destination.clone()),
    };
    let remembered = remembered.and_then(|chat| serde_json::from_value(chat).ok());
    let chat = remembered.or_else(|| owners_chats(ctx.snapshot).next()).unwrap_or_else(Destination::console);
    Ok(Destination { channel: chat.channel, to: chat.to, ..destination.clone() })
}

/// The setting `chat`. In front of an upstream OpenClaw it is off by default, as that one reads the bot's messages.
pub fn is_chat_on(snapshot: &Snapshot) -> bool {
    snapshot.settings.chat.unwrap_or(snapshot.upstream.is_none())
}

/// Whether the gateway hears what is written or pressed in this chat.
pub fn is_heard(snapshot: &Snapshot, destination: &Destination) -> bool {
    let hears_owners = snapshot
        .channels
        .get(&destination.channel)
        .is_some_and(|it| it.owners.as_ref().is_some_and(|all| !all.is_empty()));
    destination.channel == TERMINAL || destination.channel == "telegram" && hears_owners && is_chat_on(snapshot)
}

/// Whether it is one person's chat on Telegram that a rule spells out. They may answer a question that is put there.
pub fn is_guests(snapshot: &Snapshot, Destination { channel, to, .. }: &Destination) -> bool {
    let is_person =
        |to: &Text| !to.has_values() && plain_recipient(&snapshot.env.fill_in(to).to_string()).parse::<u64>().is_ok();
    channel == "telegram"
        && snapshot.channels.get(channel).is_some_and(|it| it.owners.is_some())
        && is_chat_on(snapshot)
        && to.as_ref().is_some_and(is_person)
}

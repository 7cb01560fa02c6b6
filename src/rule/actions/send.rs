//! `send`, and the destination that it shares with `agent`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::JobTemplate;
use crate::diag::Diagnostic;
use crate::event::action::LAST;
use crate::event::plan::Fault;
use crate::event::{Action, Text};
use crate::lang::template::Template;
use crate::rule::compile::Compiler;
use crate::rule::render::Renderer;
use crate::rule::spec::{Name, TextOrNumber};
use crate::rule::transform::{self};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendSpec {
    /// Default `last`, the owner's latest chat. `console` always exists.
    pub channel: Option<Name>,
    #[schemars(with = "Option<TextOrNumber>")]
    pub to: Option<Name>,
    pub text: Name,
}

/// A compiled `send`.
pub struct SendTemplate {
    channel: Option<Template>,
    to: Option<Template>,
    text: Template,
}

impl Compiler<'_> {
    pub(super) fn send(&mut self, spec: SendSpec) -> Option<SendTemplate> {
        let (channel, to) = self.destination(&spec.channel, &spec.to, false);
        Some(SendTemplate { channel, to, text: self.template(&spec.text)? })
    }

    pub(super) fn destination(
        &mut self,
        channel: &Option<Name>,
        to: &Option<Name>,
        is_reply: bool,
    ) -> (Option<Template>, Option<Template>) {
        let (name, recipient) = (self.optional_word(channel), self.optional(to));
        let fixed =
            name.as_ref().map_or(Some(LAST.into()), |name| name.is_fixed().then(|| name.source.trim().to_lowercase()));
        match (fixed, channel, to) {
            (Some(fixed), _, Some(to)) if fixed == LAST => {
                self.report(
                    Diagnostic::error("missing-key", "`to` needs a `channel`")
                        .at(&to.span)
                        .help("add `channel: telegram`"),
                );
            }
            (Some(fixed), Some(written), _) => {
                let policy = self.context.policy;
                let (is_upstreams, someone) =
                    (is_reply && policy.has_upstream, to.as_ref().map(|_| Text::own("someone")));
                if let Err(why) = if is_reply {
                    policy.reply_destination(&fixed, someone)
                } else {
                    policy.destination(&fixed, someone)
                } {
                    let problem = if is_upstreams {
                        Diagnostic::error("upstream", why)
                    } else {
                        Diagnostic::broken("unknown-channel", why)
                    };
                    self.problems.push(problem.at(&written.span));
                } else if !is_upstreams && policy.channels.get(&fixed).is_some_and(|info| info.is_unconfigured) {
                    let message = format!("the channel `{fixed}` is not set up, so its messages will wait");
                    let help = format!(
                        "set {}_BOT_TOKEN in .env, or channels.{fixed}.{} in openclaw.json",
                        fixed.to_uppercase(),
                        if fixed == "discord" { "token" } else { "botToken" }
                    );
                    self.problems
                        .push(Diagnostic::warning("unconfigured-channel", message).at(&written.span).help(help));
                }
            }
            _ => {}
        }
        (name, recipient)
    }
}

impl JobTemplate for SendTemplate {
    fn job(&self, renderer: &mut Renderer) -> Result<Action, Fault> {
        let written = (renderer.text(&self.text)?, renderer.word(&self.channel)?, renderer.optional(&self.to)?);
        transform::chat_message(renderer.policy, written, renderer.overrides).map(Action::Send).map_err(Fault::Refused)
    }
}

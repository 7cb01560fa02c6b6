//! `send`, and the destination that it shares with `agent`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::JobTemplate;
use crate::diag::Diagnostic;
use crate::event::action::{ChatMessage, Destination, LAST};
use crate::event::plan::Fault;
use crate::event::{Action, Text};
use crate::lang::template::Template;
use crate::rule::Policy;
use crate::rule::compile::Compiler;
use crate::rule::eval::direct::Fields;
use crate::rule::render::Renderer;
use crate::rule::spec::{Name, TextOrNumber};
use crate::rule::transform::{self};

/// A chat message.
#[derive(Deserialize, JsonSchema)]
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
        self.picks_recipient = name.iter().chain(&recipient).any(|template| !template.is_fixed());
        let fixed =
            name.as_ref().map_or(Some(LAST.into()), |name| name.is_fixed().then(|| name.source.trim().to_lowercase()));
        match (fixed, channel, to) {
            (Some(fixed), _, Some(to)) if fixed == LAST => {
                let problem = Diagnostic::error("missing-key", "`to` needs a `channel`");
                self.report(problem.at(&to.span).help("add `channel: telegram`"));
            }
            (Some(fixed), Some(written), _) => {
                let policy = self.context.policy;
                let is_upstreams = is_reply && policy.has_upstream;
                let resolve = if is_reply { Policy::reply_destination } else { Policy::destination };
                if let Err(why) = resolve(policy, &fixed, to.as_ref().map(|_| Text::own("someone"))) {
                    let problem = if is_upstreams {
                        Diagnostic::error("upstream", why)
                    } else {
                        Diagnostic::broken("unknown-channel", why)
                    };
                    self.problems.push(problem.at(&written.span));
                } else if !is_upstreams && policy.channels.get(&fixed).is_some_and(|info| info.is_unconfigured) {
                    let message = format!("the channel `{fixed}` is not set up, so its messages will wait");
                    let variable = format!("{}_BOT_TOKEN", fixed.to_uppercase());
                    let key = if fixed == "discord" { "token" } else { "botToken" };
                    let help = format!("set {variable} in .env, or channels.{fixed}.{key} in openclaw.json");
                    self.problems
                        .push(Diagnostic::warning("unconfigured-channel", message).at(&written.span).help(help));
                }
            }
            _ => {}
        }
        (name, recipient)
    }
}

/// A `reply` to the owner's command.
pub struct CommandReply(pub Template);

impl JobTemplate for CommandReply {
    fn job(&self, renderer: &mut Renderer) -> Result<Action, Fault> {
        let (text, payload) = (renderer.text(&self.0)?.trimmed(), renderer.scope.payload);
        let channel = payload["channelId"].as_str().unwrap_or(LAST).to_owned();
        let destination = Destination { channel, to: payload["to"].as_str().map(Text::own) };
        if text.is_blank() {
            Err(Fault::Refused("the text is empty".into()))
        } else {
            Ok(Action::Send(ChatMessage::new(destination, text)))
        }
    }
}

impl JobTemplate for SendTemplate {
    /// A transform may give `text` or `message`, `channel` and `to`.
    fn job(&self, renderer: &mut Renderer) -> Result<Action, Fault> {
        let overrides = Fields(renderer.overrides.unwrap_or_default());
        let given = transform::text(&overrides, "text").or_else(|| transform::text(&overrides, "message"));
        let text = given.unwrap_or(renderer.text(&self.text)?);
        let channel = transform::scalar(&overrides, "channel").or(renderer.word(&self.channel)?);
        let to = transform::scalar(&overrides, "to").map(Text::outside).or(renderer.optional(&self.to)?);
        if text.is_blank() {
            return Err(Fault::Refused("the text is empty".into()));
        }
        let destination =
            renderer.policy.destination(channel.as_deref().unwrap_or(LAST), to).map_err(Fault::Refused)?;
        Ok(Action::Send(ChatMessage::new(destination, text.trimmed())))
    }
}

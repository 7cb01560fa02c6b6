//! `send`, and the destination that it shares with `agent`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::JobTemplate;
use crate::diag::Diagnostic;
use crate::document::{List, Switchable};
use crate::event::action::{ChatMessage, Destination, LAST};
use crate::event::plan::Fault;
use crate::event::{Action, Text};
use crate::lang::template::Template;
use crate::rule::Policy;
use crate::rule::compile::Compiler;
use crate::rule::eval::direct::Fields;
use crate::rule::render::Renderer;
use crate::rule::spec::{Name, TextOrNumber};
use crate::rule::target::{Chat, Target};
use crate::rule::transform;

/// A chat message.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendSpec {
    /// Default `last`, the owner's latest chat. `console` always exists.
    pub channel: Option<Name>,
    /// The chat on that channel.
    #[schemars(with = "Option<TextOrNumber>")]
    pub to: Option<Name>,
    /// The message.
    pub text: Name,
    /// The first message with this key starts a thread, and later ones join it.
    pub thread: Option<Switchable<Name>>,
    /// The ids of people to ping.
    #[schemars(with = "Option<List<TextOrNumber>>")]
    pub mention: Option<List<Name>>,
    /// `true` shows the text as Markdown, as for a model's reply.
    pub markdown: Option<bool>,
}

/// A compiled `thread` and `mention`.
pub struct Audience {
    thread: Option<Template>,
    mention: Vec<String>,
}

impl Audience {
    pub fn add_to(&self, destination: &mut Destination, renderer: &mut Renderer) -> Result<(), Fault> {
        // Messages whose key has a hole have nothing to do with each other.
        destination.thread = renderer.key(self.thread.as_ref())?.filter(|key| !key.is_empty());
        destination.mention.clone_from(&self.mention);
        Ok(())
    }
}

/// A compiled `send`.
pub struct SendTemplate {
    channel: Option<Template>,
    to: Option<Template>,
    text: Template,
    audience: Audience,
    is_markdown: bool,
}

impl Compiler<'_> {
    pub(super) fn send(&mut self, spec: SendSpec) -> Option<SendTemplate> {
        let (channel, to) = self.destination(&spec.channel, &spec.to, false);
        let (audience, is_markdown) = (self.audience(&channel, spec.thread, spec.mention), spec.markdown == Some(true));
        Some(SendTemplate { channel, to, text: self.template(&spec.text)?, audience, is_markdown })
    }

    pub(super) fn audience(
        &mut self,
        channel: &Option<Template>,
        thread: Option<Switchable<Name>>,
        mention: Option<List<Name>>,
    ) -> Audience {
        let info =
            channel.as_ref().and_then(|name| self.context.policy.channels.get(&name.source.trim().to_lowercase()));
        let thread = thread.and_then(|thread| thread.0);
        if let Some(thread) = thread.as_ref().filter(|_| info.is_some_and(|info| info.service.is_webhook())) {
            let problem =
                Diagnostic::error("bad-value", "a channel with a `webhookUrl` has no threads").at(&thread.span);
            self.problems.push(problem.help("give the channel a `botToken`, or set `thread: false`"));
        }
        let mut ids = Vec::new();
        for written in mention.iter().flat_map(|all| all.iter()) {
            let id = self.expand(written).trim().to_owned();
            if id.contains("{{") {
                let problem =
                    Diagnostic::error("outside-text", "a value cannot choose who is pinged").at(&written.span);
                self.problems.push(problem.help("write one action for each person, with a `when`"));
            } else if let Some(Err(wanted)) =
                info.filter(|_| !id.contains("${")).map(|info| info.service.check_mention(&id))
            {
                self.problems.error_at(&written.span, "bad-value", format!("on this channel, a mention is {wanted}"));
            }
            ids.push(id);
        }
        let thread = self.optional_word(&thread);
        self.picks_recipient |= thread.as_ref().is_some_and(|key| !key.is_fixed());
        Audience { thread, mention: ids }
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
    fn target(&self) -> Target {
        Target::Sender(!self.0.is_fixed())
    }

    fn job(&self, renderer: &mut Renderer) -> Result<Action, Fault> {
        let (text, payload) = (renderer.text(&self.0)?.trimmed(), renderer.scope.payload);
        let channel = payload["channelId"].as_str().unwrap_or(LAST).to_owned();
        let destination = Destination::new(channel, payload["to"].as_str().map(Text::own));
        if text.is_blank() {
            Err(Fault::Refused("the text is empty".into()))
        } else {
            Ok(Action::Send(ChatMessage::new(destination, text)))
        }
    }
}

impl JobTemplate for SendTemplate {
    fn target(&self) -> Target {
        Target::Chat(Chat::of(&self.channel, &self.to), !self.text.is_fixed())
    }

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
        let mut destination =
            renderer.policy.destination(channel.as_deref().unwrap_or(LAST), to).map_err(Fault::Refused)?;
        self.audience.add_to(&mut destination, renderer)?;
        Ok(Action::Send(ChatMessage { is_markdown: self.is_markdown, ..ChatMessage::new(destination, text.trimmed()) }))
    }
}

//! Chat channels, from `openclaw.json` and from rule files.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Deserialize;

use super::outlet::{self, Outlet};
use super::schema::section;
use super::{Env, Inputs};
use crate::diag::{Diagnostic, Problems};
use crate::document::{List, Node, Spanned};
use crate::event::action::{CONSOLE, SecretSource, plain_recipient};
use crate::event::{Secret, Text};
use crate::rule::ChannelInfo;
use crate::rule::spec::{ChannelSpec, Service};

const TELEGRAM_API: &str = "https://api.telegram.org";

#[derive(Debug, Clone)]
pub enum Channel {
    Console,
    Telegram(TelegramBot),
    Outlet(Outlet),
}

#[derive(Debug, Clone)]
pub struct TelegramBot {
    /// Or why nothing can be sent.
    pub token: Result<Secret, String>,
    pub api_root: String,
    pub default_chat: Option<String>,
    /// Whose messages are heard. `None` for a bot that only sends.
    pub owners: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Telegram {
    enabled: Option<bool>,
    bot_token: Option<Node>,
    token_file: Option<String>,
    api_root: Option<Spanned<String>>,
    dm_policy: Option<String>,
    allow_from: List<String>,
    default_to: Option<String>,
    default_account: Option<String>,
    accounts: IndexMap<String, Telegram>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SendPolicy {
    rules: List<Node>,
    default: Option<Spanned<String>>,
}

/// The channels of `openclaw.json`. Telegram is there even with no token, so that its messages can wait for one.
pub fn read(config: &Node, env: &Env, inputs: &mut Inputs, problems: &mut Problems) -> BTreeMap<String, Channel> {
    let top: Telegram = section(config, &["channels", "telegram"], problems);
    let ban = send_ban(config, "telegram", problems);
    let mut bot = |account: &Telegram| {
        let token = match (&account.bot_token, &account.token_file) {
            _ if top.enabled == Some(false) || account.enabled == Some(false) => {
                Err("channels.telegram is not enabled".into())
            }
            (_, Some(file)) => {
                env.secrets(&[SecretSource::File(Text::own(file))], inputs).map(|mut secrets| secrets.remove(0))
            }
            (Some(token), _) => env.config_secret(token).map_err(|why| format!("channels.telegram.botToken: {why}")),
            _ => env
                .get("TELEGRAM_BOT_TOKEN")
                .and_then(|token| Secret::new(&token))
                .ok_or("set channels.telegram.botToken or TELEGRAM_BOT_TOKEN".into()),
        };
        let owners = if account.allow_from.is_empty() { &top.allow_from } else { &account.allow_from };
        let only_owner = if let [only] = &**owners { Some(only.clone()).filter(|only| only != "*") } else { None };
        Channel::Telegram(TelegramBot {
            token: ban.clone().map_or(token, Err),
            api_root: api_root(account.api_root.as_ref().or(top.api_root.as_ref()), TELEGRAM_API, env, problems),
            owners: (!top.dm_policy.as_ref().is_some_and(|policy| policy.eq_ignore_ascii_case("disabled")))
                .then(|| owners.iter().map(|owner| plain_recipient(owner).to_owned()).collect()),
            default_chat: account.default_to.clone().or_else(|| top.default_to.clone()).or(only_owner),
        })
    };
    let has_own_token = top.bot_token.is_some() || top.token_file.is_some();
    let chosen = top.accounts.get(top.default_account.as_deref().unwrap_or("default"));
    let main = chosen.or_else(|| top.accounts.values().next().filter(|_| !has_own_token)).unwrap_or(&top);
    let mut channels = BTreeMap::from([(CONSOLE.to_owned(), Channel::Console), ("telegram".to_owned(), bot(main))]);
    channels.extend(top.accounts.iter().map(|(id, account)| (format!("telegram:{}", id.to_lowercase()), bot(account))));
    for (name, outlet) in outlet::of_config(config, env, problems) {
        let credential = send_ban(config, &name, problems).map_or(outlet.credential, Err);
        channels.insert(name, Channel::Outlet(Outlet { credential, ..outlet }));
    }
    channels
}

pub(super) fn api_root(written: Option<&Spanned<String>>, default: &str, env: &Env, problems: &mut Problems) -> String {
    let Some(written) = written else { return default.into() };
    let root = env.expand(written.trim()).trim_end_matches('/').to_owned();
    if !root.starts_with("http://") && !root.starts_with("https://") && !root.starts_with("${") {
        problems
            .push(Diagnostic::error("bad-value", "`apiRoot` must start with http:// or https://").at(&written.span));
    }
    root
}

/// We cannot enforce `session.sendPolicy`, so a denial that could concern us switches the channel off.
fn send_ban(config: &Node, service: &str, problems: &mut Problems) -> Option<String> {
    let policy: SendPolicy = section(config, &["session", "sendPolicy"], problems);
    let concerns_us = |rule: &&Node| {
        let matched = |key| rule.get("match").and_then(|conditions| conditions.get(key)).and_then(Node::as_text);
        rule.get("action").and_then(Node::as_text) == Some("deny")
            && matched("channel").is_none_or(|channel| channel == service)
            && matched("keyPrefix").is_none_or(|prefix| !prefix.starts_with("cron"))
    };
    let by_default = policy.default.as_ref().filter(|default| ***default == "deny").map(|default| &default.span);
    let span = by_default.or_else(|| policy.rules.iter().find(concerns_us).map(|rule| &rule.span))?;
    let why = &format!("session.sendPolicy cannot be enforced, so the channel `{service}` is switched off");
    problems.push(
        Diagnostic::warning("unsupported", why)
            .at(span)
            .help("declare the bot under `channels` in a rule file to send regardless"),
    );
    Some(why.into())
}

impl Channel {
    pub fn declared(
        name: &str,
        spec: &Spanned<ChannelSpec>,
        env: &Env,
        inputs: &mut Inputs,
        problems: &mut Problems,
    ) -> Self {
        let channel = match outlet::declared(name, spec, env, inputs, problems) {
            Some(outlet) => Self::Outlet(outlet),
            None if spec.service == Service::Console => Self::Console,
            None => {
                let token = spec
                    .bot_token
                    .as_ref()
                    .map_or(Err("it is not given".into()), |token| env.secrets(&token.0, inputs));
                Self::Telegram(TelegramBot {
                    token: token
                        .map(|mut secrets| secrets.remove(0))
                        .map_err(|why| format!("the `botToken` of the channel `{name}`: {why}")),
                    api_root: api_root(spec.api_root.as_ref(), TELEGRAM_API, env, problems),
                    default_chat: spec.to.as_deref().map(|to| env.expand(to)),
                    owners: None,
                })
            }
        };
        problems.extend(
            channel
                .outage()
                .map(|why| Diagnostic::warning("unset-secret", format!("messages will wait for {why}")).at(&spec.span)),
        );
        channel
    }

    /// Why it cannot send, if so.
    pub fn outage(&self) -> Option<&str> {
        match self {
            Self::Telegram(TelegramBot { token: Err(why), .. }) | Self::Outlet(Outlet { credential: Err(why), .. }) => {
                Some(why)
            }
            _ => None,
        }
    }

    pub fn secret(&self) -> Option<&Secret> {
        match self {
            Self::Console => None,
            Self::Telegram(bot) => bot.token.as_ref().ok(),
            Self::Outlet(outlet) => outlet.credential.as_ref().ok()?.as_ref(),
        }
    }

    pub fn info(&self) -> ChannelInfo {
        match self {
            Self::Console => ChannelInfo { is_ours_alone: true, ..ChannelInfo::default() },
            Self::Telegram(TelegramBot { default_chat, .. }) | Self::Outlet(Outlet { default_chat, .. }) => {
                ChannelInfo {
                    needs_recipient: true,
                    takes_thread: false,
                    default_recipient: default_chat.clone().map(Text::own),
                    is_unconfigured: self.outage().is_some(),
                    is_ours_alone: false,
                }
            }
        }
    }
}

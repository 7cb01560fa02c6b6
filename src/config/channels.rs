//! Chat channels, from `openclaw.json` and from rule files.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;

use super::schema::section;
use super::{Env, Inputs, Proxies};
use crate::channel::{Channel, ChannelSpec, Credential, Recipient, Service, console, discord, slack, telegram};
use crate::diag::{Diagnostic, Problems};
use crate::document::{List, Node, Spanned};
use crate::event::action::{CONSOLE, SecretSource, plain_recipient};
use crate::event::{Secret, Text};
use crate::rule::ChannelInfo;

/// `channels.slack` or `channels.discord`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Bot {
    enabled: Option<bool>,
    bot_token: Option<Node>,
    token: Option<Node>,
    default_to: Option<String>,
}

/// `channels.telegram`, or one of its accounts.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Telegram {
    enabled: Option<bool>,
    bot_token: Option<Node>,
    token_file: Option<String>,
    api_root: Option<Spanned<String>>,
    proxy: Option<Spanned<String>>,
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
pub fn read(
    config: &Node,
    env: &Env,
    proxies: &mut Proxies,
    inputs: &mut Inputs,
    problems: &mut Problems,
) -> BTreeMap<String, Channel> {
    let top: Telegram = section(config, &["channels", "telegram"], problems);
    let ban = send_ban(config, "telegram", problems);
    let mut bot = |account: &Telegram| {
        let token = match (&account.bot_token, &account.token_file) {
            _ if top.enabled == Some(false) || account.enabled == Some(false) => {
                Err("channels.telegram is not enabled".into())
            }
            (_, Some(file)) => env.first_secret(&[SecretSource::File(Text::own(file))], inputs),
            (Some(token), _) => env.config_secret(token).map_err(|why| format!("channels.telegram.botToken: {why}")),
            _ => env
                .get("TELEGRAM_BOT_TOKEN")
                .and_then(|token| Secret::new(&token))
                .ok_or("set channels.telegram.botToken or TELEGRAM_BOT_TOKEN".into()),
        };
        let owners = if account.allow_from.is_empty() { &top.allow_from } else { &account.allow_from };
        let only_owner = if let [only] = &**owners { Some(only.clone()).filter(|only| only != "*") } else { None };
        let plain = Channel::new(Arc::new(telegram::Telegram::default()), ban.clone().map_or(token.map(Some), Err));
        let api_root = api_root(account.api_root.as_ref().or(top.api_root.as_ref()), &plain.api_root, env, problems);
        if let Some(written) = account.proxy.as_ref().or(top.proxy.as_ref()).filter(|it| !it.trim().is_empty()) {
            let is_proxy = |url: &url::Url| matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h");
            let proxy = url::Url::parse(written.trim()).ok().filter(is_proxy);
            let proxy = proxy.ok_or("`proxy` must start with http://, https:// or socks5://");
            let origin = url::Url::parse(&api_root).ok().map(|root| root.origin());
            proxies.of_channels.extend(origin.zip(problems.keep_at(&written.span, "bad-value", proxy)));
        }
        Channel {
            api_root,
            owners: (!top.dm_policy.as_ref().is_some_and(|policy| policy.eq_ignore_ascii_case("disabled")))
                .then(|| owners.iter().map(|owner| plain_recipient(owner).to_owned()).collect()),
            default_chat: account.default_to.clone().or_else(|| top.default_to.clone()).or(only_owner),
            ..plain
        }
    };
    let has_own_token = top.bot_token.is_some() || top.token_file.is_some();
    let chosen = top.accounts.get(top.default_account.as_deref().unwrap_or("default"));
    let main = chosen.or_else(|| top.accounts.values().next().filter(|_| !has_own_token)).unwrap_or(&top);
    let mut channels = BTreeMap::from([
        (CONSOLE.to_owned(), Channel::new(Arc::new(console::Console {}), Ok(None))),
        ("telegram".to_owned(), bot(main)),
    ]);
    channels.extend(top.accounts.iter().map(|(id, account)| (format!("telegram:{}", id.to_lowercase()), bot(account))));
    let bots: [(_, Arc<dyn Service>, _, _); _] = [
        ("slack", Arc::new(slack::Slack::default()), "botToken", "SLACK_BOT_TOKEN"),
        ("discord", Arc::new(discord::Discord::default()), "token", "DISCORD_BOT_TOKEN"),
    ];
    for (name, service, key, variable) in bots {
        let bot: Bot = section(config, &["channels", name], problems);
        let of_variable = env.get(variable).and_then(|token| Secret::new(&token));
        if of_variable.is_none() && config.get("channels").and_then(|channels| channels.get(name)).is_none() {
            continue;
        }
        let token = match bot.bot_token.or(bot.token) {
            _ if bot.enabled == Some(false) => Err(format!("channels.{name} is not enabled")),
            Some(token) => env.config_secret(&token).map_err(|why| format!("channels.{name}.{key}: {why}")),
            None => of_variable.ok_or(format!("set channels.{name}.{key} or {variable}")),
        };
        let credential = send_ban(config, name, problems).map_or(token.map(Some), Err);
        channels.insert(name.into(), Channel { default_chat: bot.default_to, ..Channel::new(service, credential) });
    }
    channels
}

fn api_root(written: Option<&Spanned<String>>, default: &str, env: &Env, problems: &mut Problems) -> String {
    let Some(written) = written else { return default.into() };
    let root = env.expand(written.trim()).trim_end_matches('/').to_owned();
    if !root.starts_with("http://") && !root.starts_with("https://") && !root.starts_with("${") {
        problems.error_at(&written.span, "bad-value", "`apiRoot` must start with http:// or https://");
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
    let help = "declare the bot under `channels` in a rule file to send regardless";
    problems.push(Diagnostic::warning("unsupported", why).at(span).help(help));
    Some(why.into())
}

/// A channel of a rule file.
pub fn declared(
    name: &str,
    spec: &Spanned<ChannelSpec>,
    env: &Env,
    inputs: &mut Inputs,
    problems: &mut Problems,
) -> Channel {
    let written = problems.keep_at(&spec.span, "channel", spec.service.credential());
    let mut first = |secret: &crate::document::SecretSpec| env.first_secret(&secret.0, inputs);
    let read = |credential| {
        let is_url = |secret: &Secret| url::Url::parse(secret.expose()).is_ok_and(|url| url.has_host());
        let (key, secret) = match credential {
            Credential::Missing(key) => (key, Err("it is not given".into())),
            Credential::Token(key, secret) => (key, first(secret)),
            Credential::Url(key, secret) => {
                (key, first(secret).and_then(|url| if is_url(&url) { Ok(url) } else { Err("it is not a URL".into()) }))
            }
        };
        secret.map_err(|why| format!("the `{key}` of the channel `{name}`: {why}"))
    };
    let credential = written.flatten().map(read).transpose();
    if let Err(why) = &credential {
        problems.warn_at(&spec.span, "unset-secret", format!("messages will wait for {why}"));
    }
    Channel {
        api_root: api_root(spec.common.api_root.as_ref(), spec.service.api_root(), env, problems),
        default_chat: spec.common.to.as_deref().map(|to| env.expand(to)),
        ..Channel::new(spec.service.clone(), credential)
    }
}

/// What rules need to know of a channel of `openclaw.json`.
pub fn info(channel: &Channel) -> ChannelInfo {
    ChannelInfo {
        service: channel.service.clone(),
        default_recipient: channel.default_chat.clone().map(Text::own),
        is_unconfigured: channel.outage().is_some(),
        is_ours_alone: channel.service.recipient() == Recipient::None,
    }
}

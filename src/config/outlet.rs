//! The chat services that we only send to: Slack, Discord, WhatsApp and ntfy.

use serde::Deserialize;

use super::channels::api_root;
use super::schema::section;
use super::{Env, Inputs};
use crate::diag::{Diagnostic, Problems};
use crate::document::{Node, Spanned};
use crate::event::Secret;
use crate::rule::spec::{ChannelSpec, Service};

#[derive(Debug, Clone)]
pub struct Outlet {
    pub api: Api,
    /// A token or a webhook's URL; or why nothing can be sent. ntfy may need none.
    pub credential: Result<Option<Secret>, String>,
    pub is_webhook: bool,
    pub api_root: String,
    pub default_chat: Option<String>,
}

#[derive(Debug, Clone)]
pub enum Api {
    Slack,
    Discord,
    Whatsapp { phone_number_id: String },
    Ntfy { title: Option<String>, priority: Option<u8> },
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Written {
    enabled: Option<bool>,
    bot_token: Option<Node>,
    token: Option<Node>,
    default_to: Option<String>,
}

impl Api {
    fn default_root(&self) -> &'static str {
        match self {
            Self::Slack => "https://slack.com/api",
            Self::Discord => "https://discord.com/api/v10",
            Self::Whatsapp { .. } => "https://graph.facebook.com/v25.0",
            Self::Ntfy { .. } => "https://ntfy.sh",
        }
    }
}

/// The bots that `openclaw.json` or the usual variables set up.
pub fn of_config(config: &Node, env: &Env, problems: &mut Problems) -> Vec<(String, Outlet)> {
    let bots =
        [("slack", Api::Slack, "botToken", "SLACK_BOT_TOKEN"), ("discord", Api::Discord, "token", "DISCORD_BOT_TOKEN")];
    let outlet = |(name, api, key, variable): (&str, Api, &str, &str)| {
        let written: Written = section(config, &["channels", name], problems);
        let of_variable = env.get(variable).and_then(|token| Secret::new(&token));
        config.get("channels").and_then(|channels| channels.get(name)).map(drop).or(of_variable.as_ref().map(drop))?;
        let token = match written.bot_token.or(written.token) {
            _ if written.enabled == Some(false) => Err(format!("channels.{name} is not enabled")),
            Some(token) => env.config_secret(&token).map_err(|why| format!("channels.{name}.{key}: {why}")),
            None => of_variable.ok_or(format!("set channels.{name}.{key} or {variable}")),
        };
        Some((
            name.to_owned(),
            Outlet {
                api_root: api.default_root().into(),
                api,
                credential: token.map(Some),
                is_webhook: false,
                default_chat: written.default_to,
            },
        ))
    };
    bots.into_iter().filter_map(outlet).collect()
}

/// `None` for a service that is no outlet.
pub fn declared(
    name: &str,
    spec: &Spanned<ChannelSpec>,
    env: &Env,
    inputs: &mut Inputs,
    problems: &mut Problems,
) -> Option<Outlet> {
    problems.extend(check_keys(spec).err().map(|why| Diagnostic::error("channel", why).at(&spec.span)));
    let filled = |text: &Option<String>| text.as_deref().map(|text| env.expand(text));
    let api = match spec.service {
        Service::Console | Service::Telegram => return None,
        Service::Slack => Api::Slack,
        Service::Discord => Api::Discord,
        Service::Whatsapp => Api::Whatsapp { phone_number_id: filled(&spec.phone_number_id).unwrap_or_default() },
        Service::Ntfy => Api::Ntfy { title: filled(&spec.title), priority: spec.priority },
    };
    let given = [("botToken", &spec.bot_token), ("webhookUrl", &spec.webhook_url), ("accessToken", &spec.access_token)];
    let credential = given.into_iter().find_map(|(key, given)| {
        let secret = env.secrets(&given.as_ref()?.0, inputs).map(|mut secrets| secrets.remove(0)).and_then(|secret| {
            if key != "webhookUrl" || url::Url::parse(secret.expose()).is_ok_and(|url| url.has_host()) {
                Ok(secret)
            } else {
                Err("it is not a URL".into())
            }
        });
        Some(secret.map_err(|why| format!("the `{key}` of the channel `{name}`: {why}")))
    });
    let api_root = api_root(spec.api_root.as_ref(), api.default_root(), env, problems);
    Some(Outlet {
        api,
        api_root,
        credential: credential.transpose(),
        is_webhook: spec.webhook_url.is_some(),
        default_chat: filled(&spec.to),
    })
}

fn check_keys(spec: &ChannelSpec) -> Result<(), String> {
    use Service::{Discord, Ntfy, Slack, Telegram, Whatsapp};
    let keys: [(&str, bool, &[Service]); _] = [
        ("botToken", spec.bot_token.is_some(), &[Telegram, Slack, Discord]),
        ("webhookUrl", spec.webhook_url.is_some(), &[Slack, Discord]),
        ("accessToken", spec.access_token.is_some(), &[Whatsapp, Ntfy]),
        ("phoneNumberId", spec.phone_number_id.is_some(), &[Whatsapp]),
        ("title", spec.title.is_some(), &[Ntfy]),
        ("priority", spec.priority.is_some(), &[Ntfy]),
    ];
    if let Some((key, ..)) = keys.iter().find(|(_, is_given, services)| *is_given && !services.contains(&spec.service))
    {
        return Err(format!("a channel of this type takes no `{key}`"));
    }
    match spec.service {
        Slack | Discord if spec.bot_token.is_some() == spec.webhook_url.is_some() => {
            Err("give either `botToken` or `webhookUrl`".into())
        }
        Whatsapp if spec.access_token.is_none() || spec.phone_number_id.is_none() => {
            Err("WhatsApp needs `accessToken` and `phoneNumberId`".into())
        }
        Ntfy if spec.priority.is_some_and(|priority| !(1..=5).contains(&priority)) => {
            Err("`priority` must be from 1 to 5".into())
        }
        _ => Ok(()),
    }
}

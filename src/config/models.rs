//! Providers, and what a model ref or an alias means.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;

use super::Env;
use super::schema::section;
use crate::diag::{Diagnostic, Problems, did_you_mean};
use crate::document::{List, Node, Spanned};
use crate::event::Secret;
use crate::event::usage::Price;
use crate::lang::value::truncate;

/// For a server that does not say. A turn that proves too large is made again, smaller.
const DEFAULT_CONTEXT_WINDOW: u32 = 32_000;
const HOSTED_CONTEXT_WINDOW: u32 = 128_000;
const BUILT_IN_ALIASES: [(&str, &str); 2] =
    [("opus", "anthropic/claude-opus-5"), ("sonnet", "anthropic/claude-sonnet-5")];
const HOSTED: [(&str, Api, &str, &str); 3] = [
    ("openai", Api::Responses, "https://api.openai.com/v1", "OPENAI_API_KEY"),
    ("anthropic", Api::Anthropic, "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    ("openrouter", Api::Completions, "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
];

/// A provider's wire protocol.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Api {
    Completions,
    Responses,
    Anthropic,
    Ollama,
}

/// A service that hosts models.
#[derive(Debug)]
pub struct Provider {
    pub id: String,
    /// `None` for OpenAI's, when the config does not say: it then goes by the model.
    api: Option<Api>,
    /// Ends with a slash.
    pub base_url: String,
    /// `Ok(None)` is a server that takes no key. The error says what to set.
    pub key: Result<Option<Secret>, String>,
    pub headers: Vec<(String, Secret)>,
    models: Vec<ModelEntry>,
    default_context_window: u32,
}

/// One model, with its provider and limits.
#[derive(Debug, Clone)]
pub struct Model {
    pub provider: Arc<Provider>,
    pub id: String,
    pub api: Api,
    pub context_window: u32,
    pub max_tokens: Option<u32>,
    pub price: Option<Price>,
}

/// Fewer than most text has, so that an estimate errs on the safe side.
pub const BYTES_PER_TOKEN: usize = 3;
const DEFAULT_REPLY_TOKENS: u32 = 4096;
/// Newer ones think unasked, and their thoughts count.
const CLAUDE_REPLY_TOKENS: u32 = 16_000;
const OLLAMA_PORT: u16 = 11434;

impl Provider {
    pub fn is_openrouter(&self) -> bool {
        self.id == "openrouter" || self.base_url.starts_with("https://openrouter.ai/")
    }
}

/// Half a price is none, as it would count the other half as free.
fn price(cost: &Node) -> Option<Price> {
    let each = |key| cost.get(key)?.as_text()?.trim().parse().ok().filter(|price| (0.0..1e6).contains(price));
    Some(Price {
        input: each("input")?,
        output: each("output")?,
        cache_read: each("cacheRead"),
        cache_write: each("cacheWrite"),
    })
}

fn is_openai_reasoner(id: &str) -> bool {
    crate::pattern!(r"(?-u)^(gpt-([5-9]|\d\d+\b)|o\d)").is_match(id) && !id.starts_with("gpt-35")
}

impl Model {
    pub fn reply_tokens(&self) -> u32 {
        let may_think = self.is_claude() && !self.id.contains("claude-3");
        let default = if may_think { CLAUDE_REPLY_TOKENS } else { DEFAULT_REPLY_TOKENS };
        self.max_tokens.unwrap_or(default).min(self.context_window / 4).max(1)
    }

    pub fn is_claude(&self) -> bool {
        self.id.contains("claude")
    }

    /// Whether it is one of OpenAI's that reason.
    pub fn is_openai_reasoner(&self) -> bool {
        is_openai_reasoner(&self.id)
    }

    /// How much text a prompt may have.
    pub fn prompt_bytes(&self) -> usize {
        self.context_window.saturating_sub(self.reply_tokens()) as usize * BYTES_PER_TOKEN
    }
}

/// The known providers and aliases.
#[derive(Debug, Default)]
pub struct Models {
    providers: IndexMap<String, Arc<Provider>>,
    aliases: HashMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ProviderEntry {
    base_url: Option<Spanned<String>>,
    api_key: Option<Node>,
    api: Option<Spanned<String>>,
    headers: IndexMap<String, Node>,
    models: List<ModelEntry>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ModelEntry {
    id: String,
    context_window: Option<u32>,
    max_tokens: Option<u32>,
    cost: Option<Node>,
}

#[derive(Default, Deserialize)]
struct Aliased {
    alias: Option<String>,
}

impl Models {
    pub fn read(config: &Node, env: &Env, problems: &mut Problems) -> Self {
        let written: IndexMap<String, ProviderEntry> = section(config, &["models", "providers"], problems);
        let mut entries: IndexMap<_, _> = written.into_iter().map(|(id, entry)| (id.to_lowercase(), entry)).collect();
        for (id, ..) in HOSTED {
            entries.entry(id.into()).or_default();
        }
        let providers = entries
            .into_iter()
            .filter_map(|(id, entry)| Some((id.clone(), Arc::new(provider(id, entry, env, problems)?))));
        let providers = providers.collect();
        let aliased: IndexMap<String, Aliased> = section(config, &["agents", "defaults", "models"], problems);
        let own = aliased.into_iter().filter_map(|(model, entry)| Some((entry.alias?.trim().to_lowercase(), model)));
        let built_in = BUILT_IN_ALIASES.map(|(alias, model)| (alias.into(), model.into()));
        Self { providers, aliases: built_in.into_iter().chain(own).collect() }
    }

    pub fn keys(&self) -> impl Iterator<Item = &Secret> {
        let headers = self.providers.values().flat_map(|provider| &provider.headers);
        // Providers take their keys under any name, so only these are public.
        const PUBLIC: [&str; 7] = ["referer", "title", "user-agent", "content-type", "accept", "version", "beta"];
        let is_secret = |name: &str| !PUBLIC.iter().any(|ending| name.to_lowercase().ends_with(ending));
        let keys = self.providers.values().filter_map(|provider| provider.key.as_ref().ok()?.as_ref());
        keys.chain(headers.filter(move |(name, _)| is_secret(name)).map(|(_, value)| value))
    }

    /// `provider/model`, with an alias replaced.
    pub fn full_name<'a>(&'a self, written: &'a str) -> &'a str {
        self.aliases.get(&written.trim().to_lowercase()).map_or(written.trim(), String::as_str)
    }

    /// A name that no provider lists and that is no alias means a model of the agent's provider.
    pub fn qualified(&self, written: &str, agent: &super::Agent) -> String {
        let own = agent.models.first().and_then(|model| self.resolve(model).ok());
        match own.filter(|_| !self.full_name(written).contains('/') && self.resolve(written).is_err()) {
            Some(own) => format!("{}/{}", own.provider.id, written.trim()),
            None => written.to_owned(),
        }
    }

    pub fn largest_window(&self) -> u32 {
        let windows = |it: &Arc<Provider>| {
            it.models.iter().filter_map(|model| model.context_window).fold(it.default_context_window, u32::max)
        };
        self.providers.values().map(windows).max().unwrap_or(0)
    }

    pub fn price_of(&self, written: &str) -> Option<Price> {
        self.resolve(written).ok()?.price
    }

    /// Every spelling of each model that has a `cost`.
    pub fn priced(&self) -> impl Iterator<Item = String> {
        let listed = self.providers.iter().flat_map(|(provider, it)| {
            it.models.iter().flat_map(move |model| [format!("{provider}/{}", model.id), model.id.clone()])
        });
        listed.chain(self.aliases.keys().cloned()).filter(|name| self.price_of(name).is_some())
    }

    pub fn resolve(&self, written: &str) -> Result<Model, String> {
        let name = self.full_name(written);
        let listed =
            || self.providers.iter().find(|(_, provider)| provider.models.iter().any(|model| model.id == name));
        let (provider, id) =
            name.split_once('/').or_else(|| listed().map(|(provider, _)| (provider.as_str(), name))).ok_or_else(
                || format!("the model `{}` is neither `provider/model` nor an alias", truncate(name, 80)),
            )?;
        let provider = self.providers.get(&provider.to_lowercase()).ok_or_else(|| {
            let hint = did_you_mean(provider, self.providers.keys().map(String::as_str)).unwrap_or_default();
            format!("there is no provider `{}` in models.providers; {hint}", truncate(provider, 80))
        })?;
        let entry = provider.models.iter().find(|model| model.id == id);
        // Another server that stands in for OpenAI may lack Responses, which only its newer models need.
        let has_responses = provider.base_url.starts_with("https://api.openai.com/") || is_openai_reasoner(id);
        Ok(Model {
            provider: provider.clone(),
            id: id.to_owned(),
            api: provider.api.unwrap_or(if has_responses { Api::Responses } else { Api::Completions }),
            price: entry.and_then(|entry| price(entry.cost.as_ref()?)),
            context_window: entry.and_then(|entry| entry.context_window).unwrap_or(provider.default_context_window),
            max_tokens: entry.and_then(|entry| entry.max_tokens),
        })
    }
}

fn provider(id: String, entry: ProviderEntry, env: &Env, problems: &mut Problems) -> Option<Provider> {
    let hosted = HOSTED.iter().find(|(name, ..)| *name == id);
    for cost in entry.models.iter().filter_map(|model| model.cost.as_ref()).filter(|cost| price(cost).is_none()) {
        let why = "`cost` needs `input` and `output`, in dollars for a million tokens, so this model has no price";
        problems.warn_at(&cost.span, "bad-value", why);
    }
    // Only its own API can be told how long a prompt may be.
    let port = entry.base_url.as_ref().and_then(|url| url::Url::parse(url).ok()?.port());
    let api = match entry.api.as_ref().map(|api| (api.as_str(), &api.span)) {
        None if id == "ollama" || hosted.is_none() && port == Some(OLLAMA_PORT) => Api::Ollama,
        None => hosted.map_or(Api::Completions, |(_, api, ..)| *api),
        Some(("openai-completions", _)) => Api::Completions,
        Some(("ollama", _)) => Api::Ollama,
        Some(("openai-responses", _)) => Api::Responses,
        Some(("anthropic-messages", _)) => Api::Anthropic,
        Some((other, span)) => {
            let message = format!("the API `{other}` is not supported, so `{id}` cannot be used");
            let known = ["openai-completions", "openai-responses", "anthropic-messages", "ollama"];
            problems.push(Diagnostic::warning("unsupported", message).at(span).suggest(other, known));
            return None;
        }
    };
    let base = match (&entry.base_url, hosted) {
        (Some(written), _) if !written.contains("://") || url::Url::parse(written).is_err() => {
            problems.warn_at(&written.span, "bad-value", format!("this is not a URL, so `{id}` cannot be used"));
            return None;
        }
        (Some(written), _) => written.trim().trim_end_matches('/'),
        (None, Some((_, _, url, _))) => url,
        (None, None) => {
            let message = format!("models.providers.{id} has no `baseUrl`, so it cannot be used");
            problems.push(Diagnostic::warning("missing-key", message));
            return None;
        }
    };
    // Anthropic's address, and Ollama's own, are written without the version.
    let lacks_version = matches!(api, Api::Anthropic | Api::Ollama) && !base.ends_with("/v1");
    let env_key = hosted.and_then(|(.., variable)| Secret::new(&env.get(variable)?));
    let key = match (&entry.api_key, hosted) {
        (Some(written), _) => {
            env.config_secret(written).map(Some).map_err(|why| format!("models.providers.{id}.apiKey: {why}"))
        }
        (None, Some((.., variable))) => {
            env_key.map(Some).ok_or_else(|| format!("set {variable}, or models.providers.{id}.apiKey"))
        }
        (None, None) => Ok(None),
    };
    let headers = entry.headers.iter().filter_map(|(name, value)| Some((name.clone(), env.config_secret(value).ok()?)));
    Some(Provider {
        api: Some(api).filter(|_| id != "openai" || entry.api.is_some()),
        base_url: format!("{base}{}", if lacks_version { "/v1/" } else { "/" }),
        key,
        headers: headers.collect(),
        models: entry.models.0,
        default_context_window: if hosted.is_some() { HOSTED_CONTEXT_WINDOW } else { DEFAULT_CONTEXT_WINDOW },
        id,
    })
}

impl Model {
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider.id, self.id)
    }
}

//! The other systems that `settings` can name: a shared database, and a real OpenClaw.

use super::{Env, Inputs};
use crate::diag::{Diagnostic, Problems};
use crate::event::{Secret, Text};
use crate::rule::spec::Settings;

/// A real OpenClaw that runs the agent for us.
pub struct Upstream {
    /// Without a final slash.
    pub url: String,
    /// Or why nothing can be sent.
    pub token: Result<Secret, String>,
}

pub fn upstream(settings: &Settings, env: &Env, inputs: &mut Inputs, problems: &mut Problems) -> Option<Upstream> {
    let spec = settings.upstream.as_ref()?;
    let url = env.require(&Text::with_references(&spec.url)).and_then(|url| {
        let url = url::Url::parse(url.trim()).ok().filter(|url| url.scheme().starts_with("http"));
        let url = url.ok_or("it must start with http:// or https://")?;
        Ok(format!("{}{}", url.as_str().trim_end_matches('/'), if url.path() == "/" { "/hooks" } else { "" }))
    });
    let url = problems.keep_at(&spec.span, "backend", url.map_err(|why| format!("the `url` of `upstream`: {why}")))?;
    if url.starts_with("http://") && !crate::pattern!(r"^http://(localhost|127\.[0-9.]+|\[::1\])[:/]").is_match(&url) {
        let message = "the upstream's token and every event cross the network unencrypted";
        problems.push(Diagnostic::warning("plain-http", message).at(&spec.span).help("use https://, or a tunnel"));
    }
    let token = env.first_secret(&spec.token.0, inputs);
    let token = token.map_err(|why| format!("the `token` of `upstream`: {why}"));
    if let Err(why) = &token {
        problems.warn_at(&spec.span, "unset-secret", format!("agent jobs will wait for {why}"));
    }
    Some(Upstream { url, token })
}

/// A URL that cannot be read is an error, because falling back to SQLite would split the queue.
pub fn database(settings: &Settings, env: &Env, inputs: &mut Inputs, problems: &mut Problems) -> Option<Secret> {
    let spec = settings.store.as_ref()?;
    let url = env.first_secret(&spec.0, inputs).and_then(|url| {
        if is_database_url(url.expose()) { Ok(url) } else { Err("it must start with postgres://".into()) }
    });
    // No source line: it may hold the password.
    let place = spec.span.place();
    problems.keep(url.map_err(|why| Diagnostic::error("backend", format!("`settings.store` at {place}: {why}"))))
}

pub fn is_database_url(text: &str) -> bool {
    text.starts_with("postgres://") || text.starts_with("postgresql://")
}

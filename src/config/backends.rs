//! The other systems that `settings` can name: a shared database, and a real OpenClaw.

use super::{Env, Inputs};
use crate::diag::{Diagnostic, Problems};
use crate::event::{Secret, Text};
use crate::rule::spec::Settings;

pub struct Upstream {
    /// Without a final slash.
    pub url: String,
    /// Or why nothing can be sent.
    pub token: Result<Secret, String>,
}

pub fn upstream(settings: &Settings, env: &Env, inputs: &mut Inputs, problems: &mut Problems) -> Option<Upstream> {
    let spec = settings.upstream.as_ref()?;
    let url = env.require(&Text::with_references(&spec.url)).and_then(|url| {
        let url = url::Url::parse(url.trim())
            .ok()
            .filter(|url| url.scheme().starts_with("http"))
            .ok_or("it must start with http:// or https://")?;
        Ok(format!("{}{}", url.as_str().trim_end_matches('/'), if url.path() == "/" { "/hooks" } else { "" }))
    });
    let url = problems.keep(
        url.map_err(|why| Diagnostic::error("backend", format!("the `url` of `upstream`: {why}")).at(&spec.span)),
    )?;
    if url.starts_with("http://") && !crate::pattern!(r"^http://(localhost|127\.[0-9.]+|\[::1\])[:/]").is_match(&url) {
        problems.push(
            Diagnostic::warning("plain-http", "the upstream's token and every event cross the network unencrypted")
                .at(&spec.span)
                .help("use https://, or a tunnel"),
        );
    }
    let token = env
        .secrets(&spec.token.0, inputs)
        .map(|mut tokens| tokens.remove(0))
        .map_err(|why| format!("the `token` of `upstream`: {why}"));
    problems.extend(
        token
            .as_ref()
            .err()
            .map(|why| Diagnostic::warning("unset-secret", format!("agent jobs will wait for {why}")).at(&spec.span)),
    );
    Some(Upstream { url, token })
}

/// A URL that cannot be read is an error, because falling back to SQLite would split the queue.
pub fn database(settings: &Settings, env: &Env, inputs: &mut Inputs, problems: &mut Problems) -> Option<Secret> {
    let spec = settings.store.as_ref()?;
    let url = env.secrets(&spec.0, inputs).map(|mut urls| urls.remove(0)).and_then(|url| {
        if is_database_url(url.expose()) { Ok(url) } else { Err("it must start with postgres://".into()) }
    });
    // No source line: it may hold the password.
    problems.keep(
        url.map_err(|why| Diagnostic::error("backend", format!("`settings.store` at {}: {why}", spec.span.place()))),
    )
}

pub fn is_database_url(text: &str) -> bool {
    text.starts_with("postgres://") || text.starts_with("postgresql://")
}

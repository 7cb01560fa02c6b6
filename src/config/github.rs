//! `settings.github`, with its secrets.

use super::{Env, Inputs};
use crate::diag::Problems;
use crate::event::action::SecretSource;
use crate::event::{Secret, Text};
use crate::rule::spec::Settings;

const DEFAULT_ROOT: &str = "https://api.github.com";

/// How GitHub's API is called.
#[derive(Clone, PartialEq)]
pub struct Github {
    /// With no slash at its end.
    pub api_root: String,
    /// Or why there is none.
    pub credential: Result<GithubCredential, String>,
}

/// What proves us to GitHub.
#[derive(Clone, PartialEq)]
pub enum GithubCredential {
    Token(Secret),
    App { id: String, private_key: Secret },
}

impl Github {
    pub fn read(settings: &Settings, env: &Env, inputs: &mut Inputs, problems: &mut Problems) -> Self {
        let mut secret = |sources: &[SecretSource]| env.first_secret(sources, inputs);
        let spec = settings.github.as_ref();
        let credential = match spec.map_or((None, None), |spec| (spec.token.as_ref(), spec.app.as_ref())) {
            (_, Some(app)) => env
                .require(&Text::with_references(&app.id))
                .and_then(|id| secret(&app.private_key.0).map(|private_key| GithubCredential::App { id, private_key })),
            (Some(token), None) => secret(&token.0).map(GithubCredential::Token),
            (None, None) => {
                secret(&[SecretSource::Text(Text::with_references("${GITHUB_TOKEN}"))]).map(GithubCredential::Token)
            }
        };
        let written_root = spec.and_then(|spec| spec.api_root.as_deref()).unwrap_or(DEFAULT_ROOT);
        let api_root = env.expand(written_root).trim().trim_end_matches('/').to_owned();
        if let Some(spec) = spec {
            if spec.token.is_some() && spec.app.is_some() {
                problems.error_at(&spec.span, "settings", "`github` takes `token` or `app`, not both");
            }
            if !api_root.starts_with("https://") && !api_root.starts_with("http://") && !api_root.starts_with("${") {
                problems.error_at(&spec.span, "settings", "`apiRoot` must start with https://");
            }
        }
        let credential = env.require(&Text::with_references(written_root)).and(credential);
        Self { api_root, credential }
    }

    pub fn secret(&self) -> Option<&Secret> {
        let (GithubCredential::Token(secret) | GithubCredential::App { private_key: secret, .. }) =
            self.credential.as_ref().ok()?;
        Some(secret)
    }
}

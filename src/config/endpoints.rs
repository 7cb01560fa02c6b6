//! Gives each declared endpoint its secrets.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::{Env, Inputs};
use crate::diag::Problems;
use crate::document::Spanned;
use crate::event::Secret;
use crate::inbound::{Endpoint, Verifier};
use crate::rule::spec::{EndpointSpec, Scheme, VerifySpec};

pub fn read(
    declared: &IndexMap<String, Spanned<EndpointSpec>>,
    hook_token: Option<&Secret>,
    env: &Env,
    inputs: &mut Inputs,
    problems: &mut Problems,
) -> HashMap<String, Endpoint> {
    let endpoint = |(path, spec): (&String, &Spanned<EndpointSpec>)| {
        let built = spec.verify.as_ref().map(|verify| verifier(verify, hook_token, env, inputs));
        let verifier = built.and_then(|built| problems.keep_at(&spec.span, "endpoint", built));
        let borrows_hook_token = spec.verify.as_ref().is_some_and(|verify| {
            verify.secret.is_none() && verify.scheme != Scheme::None && verify.service_account.is_none()
        });
        // A first start writes a config, and with it the token that is borrowed.
        let awaits_config = borrows_hook_token && !env.has_config();
        if !awaits_config && let Some(why) = verifier.as_ref().and_then(Verifier::outage) {
            let message = format!("the endpoint `{path}` has no secret, so it lets nobody in: {why}");
            problems.warn_at(&spec.span, "unset-secret", message);
        }
        let max_body_bytes = spec.max_body_bytes.map(|size| size.0);
        (path.clone(), Endpoint { verifier, max_body_bytes, borrows_hook_token })
    };
    declared.iter().map(endpoint).collect()
}

fn verifier(
    spec: &VerifySpec,
    hook_token: Option<&Secret>,
    env: &Env,
    inputs: &mut Inputs,
) -> Result<Verifier, String> {
    let borrowed =
        || hook_token.map(|token| vec![token.clone()]).ok_or("no `secret` is given, and hooks.enabled is off".into());
    let secrets = spec.secret.as_ref().map_or_else(borrowed, |secret| env.secrets(&secret.0, inputs));
    let verify_tokens =
        spec.verify_token.as_ref().map_or(Err("it is not given".into()), |token| env.secrets(&token.0, inputs));
    let filled = |text: &Option<String>| text.as_deref().map(|text| env.expand(text));
    let spec = VerifySpec {
        service_account: filled(&spec.service_account),
        audience: filled(&spec.audience),
        keys_url: filled(&spec.keys_url),
        ..spec.clone()
    };
    Verifier::new(&spec, secrets, verify_tokens)
}

//! Gives each declared endpoint its secrets.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use super::{Env, Inputs};
use crate::diag::{Diagnostic, Problems, Span};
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
        let lacks_secret = spec.verify.as_ref().is_some_and(|verify| verify.secret.is_none());
        let borrows_hook_token = lacks_secret && spec.verify.as_ref().is_some_and(|verify| verify.borrow_hook_token);
        // A first start writes a config, and with it the token that is borrowed.
        let awaits_config = borrows_hook_token && !env.has_config();
        let is_reported = problems.all().iter().any(|problem| {
            let is_here = |span: &Span| Arc::ptr_eq(&span.file, &spec.span.file) && span.range == spec.span.range;
            problem.code == "missing-key" && problem.span.as_ref().is_some_and(is_here)
        });
        if !awaits_config
            && !is_reported
            && let Some(why) = verifier.as_ref().and_then(Verifier::outage)
        {
            let message = format!("the endpoint `{path}` has no secret, so it lets nobody in: {why}");
            let mut warning = Diagnostic::warning("unset-secret", message).at(&spec.span);
            if lacks_secret {
                let name = path.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                warning = warning.help(format!(
                    "under `use` in a rule file, give it `with: {{ secret: \"${{{name}_WEBHOOK_SECRET}}\" }}`, and give the sender the same"
                ));
            }
            problems.push(warning);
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
    if spec.borrow_hook_token && (spec.scheme != Scheme::Token || spec.header.is_some()) {
        return Err("`borrowHookToken` needs the scheme `token`, with no `header`".into());
    }
    let borrowed = || match hook_token {
        _ if !spec.borrow_hook_token => Err("its option `secret` is not given".into()),
        Some(token) => Ok(vec![token.clone()]),
        None => Err("no `secret` is given, and hooks.enabled is off".into()),
    };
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

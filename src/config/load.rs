//! One load of everything. It always gives a snapshot; its `problems` say whether that may be used.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::schema::Hooks;
use super::{Agents, Channel, Env, Gateway, Inputs, Models, Origin, Snapshot, channels, file};
use crate::diag::{Diagnostic, Problems};
use crate::document::{Kind, Node, Spanned};
use crate::event::Secret;
use crate::inbound::{Endpoint, Routes, Verifier};
use crate::rule::compile::{RuleSource, Sources, compile};
use crate::rule::spec::{EndpointSpec, Scheme};
use crate::rule::{RuleSet, Site, normal_path};

const RULE_EXTENSIONS: [&str; 4] = ["yaml", "yml", "json5", "json"];
const RESERVED_BASES: [&str; 4] = ["healthz", "readyz", "api", "metrics"];

pub fn load(origin: &Origin) -> Snapshot {
    let (mut inputs, mut problems) = (Inputs::default(), Problems::default());
    let paths = &origin.paths;
    let mut env = Env::load(paths, &mut inputs, &mut problems);
    let config = file::read(paths, &mut inputs, &mut problems);
    if !matches!(config.kind(), Kind::Map(_) | Kind::Null) {
        problems.push(config.expected("a map"));
    }
    env.fill(config_variables(&config));
    let config = file::expand(&config, &env);

    let gateway = Gateway::read(&config, &env, &mut problems);
    let agents = Agents::read(&config, paths, &mut problems);
    let models = Models::read(&config, &env, &mut problems);
    let mut channels = channels::read(&config, &env, &mut inputs, &mut problems);
    let hooks = Hooks::read(&config, &mut problems);
    let hook_token = hook_token(&hooks, &gateway, &env, &mut problems);

    let mut site = site(&hooks, &agents, &mut problems);
    site.channels = channels.iter().map(|(name, channel)| (name.clone(), channel.facts())).collect();
    let mut sources = rule_sources(origin, &mut inputs, &mut problems);
    sources.gmail = hooks.gmail_options(&mut problems);
    (sources.mappings, sources.presets) = (hooks.mappings, hooks.presets.0);
    let compiled = compile(&sources, site.clone(), &|name| env.get(name), &mut problems);

    for (name, spec) in &compiled.channels {
        channels.insert(name.clone(), Channel::declared(name, spec, &env, &mut inputs, &mut problems));
    }
    let routes = Routes {
        base: site.base_path.clone(),
        endpoints: endpoints(&compiled.endpoints, hook_token.as_ref(), &env, &mut inputs, &mut problems),
        hook_token,
        max_body_bytes: hooks.max_body_bytes.map(|size| size.0),
    };
    check_models(&compiled.rules, &agents, &models, &mut problems);
    problems.sort();
    let (rules, settings, tests) = (compiled.rules, compiled.settings, compiled.tests);
    Snapshot {
        paths: paths.clone(),
        env,
        gateway,
        agents,
        models,
        channels,
        routes,
        rules,
        settings,
        tests,
        sources: (sources, site),
        problems,
        inputs,
    }
}

/// `env.vars`, and texts directly under `env`.
fn config_variables(config: &Node) -> Vec<(String, String)> {
    let sections = config.get("env").into_iter().flat_map(|env| [Some(env), env.get("vars")]).flatten();
    sections
        .flat_map(Node::entries)
        .filter_map(|entry| Some((entry.key.value.clone(), entry.value.as_text()?.to_owned())))
        .collect()
}

fn hook_token(hooks: &Hooks, gateway: &Gateway, env: &Env, problems: &mut Problems) -> Option<Secret> {
    let enabled = hooks.enabled.as_ref().filter(|enabled| enabled.value)?;
    let problem = |why: &str| {
        Diagnostic::error("hook-token", format!("hooks.enabled needs a hooks.token: {why}"))
            .at(hooks.token.as_ref().map_or(&enabled.span, |token| &token.span))
            .help("give it a long random text of its own, such as the output of `openssl rand -hex 24`")
    };
    let token = hooks.token.as_ref().map_or(Err("there is none".into()), |token| env.config_secret(token));
    let token = problems.keep(token.map_err(|why| problem(&why)))?;
    if gateway.admin_token.as_ref().is_some_and(|admin| admin.matches(token.expose().as_bytes())) {
        problems.push(problem("this one is the gateway's own token, which senders must not hold"));
    }
    Some(token)
}

fn site(hooks: &Hooks, agents: &Agents, problems: &mut Problems) -> Site {
    let plain = |names: &[String]| {
        names.iter().map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty()).collect()
    };
    let written_base = hooks.path.as_ref().filter(|path| !path.trim().is_empty());
    let site = Site {
        agents: agents.all.keys().cloned().collect(),
        default_agent: agents.default.clone(),
        allowed_agents: hooks.allowed_agent_ids.as_deref().map(plain),
        default_session_key: hooks
            .default_session_key
            .as_ref()
            .map(|key| key.trim().to_owned())
            .filter(|key| !key.is_empty()),
        allow_request_session_key: hooks.allow_request_session_key,
        session_prefixes: plain(&hooks.allowed_session_key_prefixes),
        channels: Default::default(),
        timezone: agents.timezone.clone(),
        base_path: written_base.map_or("hooks", |path| normal_path(path)).to_owned(),
    };
    if let Some(path) =
        written_base.filter(|_| site.base_path.is_empty() || RESERVED_BASES.contains(&site.base_path.as_str()))
    {
        let problem = Diagnostic::error("bad-value", format!("hooks.path cannot be `/{}`", site.base_path));
        problems.push(problem.at(&path.span).help("give webhooks a path of their own, such as `/hooks`"));
    }
    if let Some(key) =
        hooks.default_session_key.as_ref().filter(|key| !key.trim().is_empty() && !site.has_allowed_prefix(key.trim()))
    {
        problems.push(
            Diagnostic::error("policy", "hooks.defaultSessionKey is outside hooks.allowedSessionKeyPrefixes")
                .at(&key.span),
        );
    }
    site
}

fn rule_sources(origin: &Origin, inputs: &mut Inputs, problems: &mut Problems) -> Sources {
    let has_extension = |path: &Path, wanted: &[&str]| {
        path.extension().is_some_and(|extension| wanted.iter().any(|wanted| extension.eq_ignore_ascii_case(wanted)))
            && !path.is_dir()
    };
    let named = if origin.rules.is_empty() { &[origin.paths.rules()][..] } else { &origin.rules };
    let (mut sources, mut seen) = (Sources::default(), BTreeSet::new());
    for path in named {
        let is_folder = origin.rules.is_empty() || path.is_dir();
        let folder = if is_folder { path } else { path.parent().unwrap_or(path) };
        let neighbours = problems.keep(inputs.list(folder)).unwrap_or_default();
        let is_wanted = |neighbour: &PathBuf| {
            has_extension(neighbour, &["rhai"]) || is_folder && has_extension(neighbour, &RULE_EXTENSIONS)
        };
        for file in neighbours.into_iter().filter(is_wanted).chain((!is_folder).then(|| path.clone())) {
            if !seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())) {
                continue;
            }
            match problems.keep(inputs.source(&file)) {
                Some(script) if has_extension(&file, &["rhai"]) => sources.scripts.push(script),
                Some(file) => sources.files.push(RuleSource { file, with: Vec::new() }),
                None => {}
            }
        }
    }
    sources
}

fn endpoints(
    declared: &IndexMap<String, Spanned<EndpointSpec>>,
    hook_token: Option<&Secret>,
    env: &Env,
    inputs: &mut Inputs,
    problems: &mut Problems,
) -> HashMap<String, Endpoint> {
    let endpoint = |(path, spec): (&String, &Spanned<EndpointSpec>)| {
        let verifier = spec.verify.as_ref().and_then(|verify| {
            let borrowed = || {
                hook_token
                    .map(|token| vec![token.clone()])
                    .ok_or("no `secret` is given, and hooks.enabled is off".into())
            };
            let secrets = verify.secret.as_ref().map_or_else(borrowed, |secret| env.secrets(&secret.0, inputs));
            problems
                .keep(Verifier::new(verify, secrets).map_err(|why| Diagnostic::error("endpoint", why).at(&spec.span)))
        });
        if let Some(why) = verifier.as_ref().and_then(Verifier::outage) {
            let warning = Diagnostic::warning(
                "unset-secret",
                format!("the endpoint `{path}` has no secret, so it lets nobody in: {why}"),
            );
            problems.push(warning.at(&spec.span));
        }
        let borrows_hook_token =
            spec.verify.as_ref().is_some_and(|verify| verify.secret.is_none() && verify.scheme != Scheme::None);
        (
            path.clone(),
            Endpoint { verifier, max_body_bytes: spec.max_body_bytes.map(|size| size.0), borrows_hook_token },
        )
    };
    declared.iter().map(endpoint).collect()
}

fn check_models(rules: &RuleSet, agents: &Agents, models: &Models, problems: &mut Problems) {
    let warning = |model: &str| models.resolve(model).err().map(|why| Diagnostic::warning("unknown-model", why));
    let of_agents = agents.all.values().flat_map(|agent| agent.models.iter().chain(&agent.heartbeat.model));
    problems.extend(of_agents.filter_map(|model| warning(model)));
    for rule in rules.rules() {
        problems.extend(rule.models().filter_map(warning).map(|warning| warning.at(&rule.span)));
    }
}

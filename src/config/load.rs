//! One load of everything. It always gives a snapshot; its `problems` say whether that may be used.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::hooks::{Hook, HookContext, is_inside};
use super::plugins::{self, Registered};
use super::schema::Hooks;
use super::{
    Agents, BUILT_IN_TOOLS, Conversation, Env, Gateway, Inputs, Models, Origin, Paths, Scripts, Snapshot, backends,
    channels, file,
};
use crate::diag::{Diagnostic, Problems};
use crate::document::{Kind, Node, near_miss};
use crate::event::Secret;
use crate::inbound::Routes;
use crate::rule::compile::{RuleSource, Sources, compile};
use crate::rule::{Policy, RuleSet, normal_path};

const RULE_EXTENSIONS: [&str; 4] = ["yaml", "yml", "json5", "json"];
/// The parts of `openclaw.json` that we read.
pub const SECTIONS: [&str; 9] =
    ["gateway", "hooks", "agents", "models", "channels", "session", "tools", "plugins", "mcp"];
const RESERVED_BASES: [&str; 4] = ["healthz", "readyz", "api", "metrics"];

/// Runs no script, so plugins have no hooks yet; see [`super::activate`].
pub fn load(origin: &Origin) -> Snapshot {
    load_with(origin, Registered::new())
}

pub(super) fn load_with(origin: &Origin, registered: Registered) -> Snapshot {
    let (mut inputs, mut problems) = (Inputs::default(), Problems::default());
    let paths = &origin.paths;
    let mut env = Env::load(paths, &mut inputs, &mut problems);
    let config = file::read(paths, &mut inputs, &mut problems);
    if !matches!(config.kind(), Kind::Map(_) | Kind::Null) {
        problems.push(config.expected("a map"));
    }
    problems.extend(config.entries().iter().filter_map(|entry| near_miss(&entry.key, &SECTIONS)));
    super::credentials::check(&config, &mut problems);
    env.fill(config_variables(&config));
    let mcp_servers = super::mcp::read(&config, &env, paths);
    let config = file::expand(&config, &env);

    let gateway = Gateway::read(&config, &env, &mut problems);
    let agents = Agents::read(&config, paths, &mut problems);
    let models = Models::read(&config, &env, &mut problems);
    let mut proxies = super::Proxies::read(&env);
    let mut channels = channels::read(&config, &env, &mut proxies, &mut inputs, &mut problems);
    let hooks = Hooks::read(&config, &mut problems);
    let hook_token = hook_token(&hooks, &gateway, &env, &mut problems);

    let mut policy = policy(&hooks, &agents, &mut problems);
    policy.channels = channels.iter().map(|(name, channel)| (name.clone(), channels::info(channel))).collect();
    policy.priced_models = models.priced().collect();
    policy.mcp_servers = mcp_servers.iter().map(|(name, server)| (name.clone(), server.tools.clone())).collect();
    let mut sources =
        if origin.only_hook.is_some() { Sources::default() } else { rule_sources(origin, &mut inputs, &mut problems) };
    sources.gmail = hooks.gmail_options(&mut problems);
    sources.transforms = transforms(&hooks, paths, &mut inputs, &mut problems);
    let plugins = plugins::discover(&config, paths, registered, &mut inputs, &mut problems);
    if origin.only_hook.is_none() {
        sources.plugins = plugins.iter().filter_map(|plugin| plugin.source(&mut problems)).collect();
    }
    let of_plugins = plugins.iter().flat_map(|plugin| {
        plugin.registered().into_iter().flat_map(|known| &known.tools).map(|tool| &tool.name).chain([&plugin.id])
    });
    sources.tools = BUILT_IN_TOOLS.map(String::from).into_iter().chain(of_plugins.cloned()).collect();
    let whole_config = file::for_scripts(&config, &env);
    let hook_context =
        HookContext { internal: &hooks.internal, config: &whole_config, plugins: &plugins, paths, env: &env };
    let found_hooks = hook_context.discover(&agents.all[&agents.default].workspace, &mut inputs);
    hook_context.check(&found_hooks, &mut problems);
    let mut load_errors = select_hooks(&found_hooks, origin, &mut sources, &mut inputs, &mut problems);
    (sources.mappings, sources.presets) = (hooks.mappings, hooks.presets.0);
    let compiled = compile(&sources, policy.clone(), &|name| env.get(name), &mut problems);

    for (name, spec) in &compiled.channels {
        channels.insert(name.clone(), channels::declared(name, spec, &env, &mut inputs, &mut problems));
    }
    let routes = Routes {
        base: policy.base_path.clone(),
        endpoints: super::endpoints::read(&compiled, hook_token.as_ref(), &env, &mut inputs, &mut problems),
        hook_token,
        max_body_bytes: hooks.max_body_bytes.map(|size| size.0),
    };
    let database = backends::database(&compiled.settings, &env, &mut inputs, &mut problems);
    let upstream = backends::upstream(&compiled.settings, &env, &mut inputs, &mut problems);
    if upstream.is_none() {
        check_models(&compiled.rules, &agents, &models, &mut problems);
    }
    let gmail = super::gmail::Gmail::read(&config, &env, &mut problems);
    let github = super::Github::read(&compiled.settings, &env, &mut inputs, &mut problems);
    let event_sources =
        super::sources::read(&compiled.sources, &compiled.rules, &github, &env, &mut inputs, &mut problems);
    let conversation = Conversation::read(&config, &mut problems);
    for hook in &found_hooks {
        let is_its_own = |problem: &&Diagnostic| match (&hook.body, &problem.span) {
            (Ok(super::hooks::Body::Rules(file)), Some(span)) => {
                Arc::ptr_eq(file, &span.file) && problem.severity > crate::diag::Severity::Warning
            }
            _ => false,
        };
        load_errors.extend(problems.all().iter().find(is_its_own).map(|problem| (hook.owner(), problem.one_line())));
    }
    problems.sort();
    let (rules, settings, tests) = (compiled.rules, compiled.settings, compiled.tests);
    Snapshot {
        database,
        upstream,
        gmail,
        github,
        mcp_servers,
        proxies,
        event_sources,
        scripts: Scripts::new(&settings, &env, paths),
        config: whole_config,
        conversation,
        internal: hooks.internal,
        hooks: found_hooks,
        plugins,
        load_errors,
        paths: paths.clone(),
        rule_paths: origin.rules.iter().filter_map(|path| std::path::absolute(path).ok()).collect(),
        env,
        gateway,
        agents,
        models,
        channels,
        routes,
        rules,
        settings,
        tests,
        sources: (sources, policy),
        problems,
        inputs,
    }
}

/// `env.vars`, and texts directly under `env`.
fn config_variables(config: &Node) -> Vec<(String, String)> {
    let sections = config.get("env").into_iter().flat_map(|env| [Some(env), env.get("vars")]).flatten();
    let entries = sections.flat_map(Node::entries);
    entries.filter_map(|entry| Some((entry.key.value.clone(), entry.value.as_text()?.to_owned()))).collect()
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

fn policy(hooks: &Hooks, agents: &Agents, problems: &mut Problems) -> Policy {
    let plain = |names: &[String]| {
        names.iter().map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty()).collect()
    };
    let written_base = hooks.path.as_ref().filter(|path| !path.trim().is_empty());
    let session_key = hooks.default_session_key.as_ref().filter(|key| !key.trim().is_empty());
    let policy = Policy {
        agents: agents.all.keys().cloned().collect(),
        default_agent: agents.default.clone(),
        allowed_agents: hooks.allowed_agent_ids.as_deref().map(plain),
        default_session_key: session_key.map(|key| key.trim().to_owned()),
        allow_request_session_key: hooks.allow_request_session_key,
        session_prefixes: plain(&hooks.allowed_session_key_prefixes),
        channels: Default::default(),
        mcp_servers: Default::default(),
        agent_models: agents.all.iter().map(|(id, agent)| (id.clone(), agent.models.clone())).collect(),
        priced_models: Vec::new(),
        has_upstream: false,
        timezone: agents.timezone.clone(),
        base_path: written_base.map_or("hooks", |path| normal_path(path)).to_owned(),
    };
    let is_reserved = policy.base_path.is_empty() || RESERVED_BASES.contains(&policy.base_path.as_str());
    if is_reserved && let Some(path) = written_base {
        let problem = Diagnostic::error("bad-value", format!("hooks.path cannot be `/{}`", policy.base_path));
        problems.push(problem.at(&path.span).help("give webhooks a path of their own, such as `/hooks`"));
    }
    if let Some(key) = session_key.filter(|key| !policy.has_allowed_prefix(key.trim())) {
        let message = "hooks.defaultSessionKey is outside hooks.allowedSessionKeyPrefixes";
        problems.error_at(&key.span, "policy", message);
    }
    policy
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

fn check_models(rules: &RuleSet, agents: &Agents, models: &Models, problems: &mut Problems) {
    let warning = |model: &str| models.resolve(model).err().map(|why| Diagnostic::warning("unknown-model", why));
    let of_agents = agents.all.values().flat_map(|agent| agent.models.iter().chain(&agent.heartbeat.model));
    problems.extend(of_agents.filter_map(|model| warning(model)));
    for rule in rules.rules() {
        problems.extend(
            rule.models()
                .filter_map(|model| warning(&models.qualified(model, &agents.all[&agents.default])))
                .map(|warning| warning.at(&rule.span)),
        );
    }
}

/// Adds the selected hooks to the sources, and gives the errors of those that cannot be.
fn select_hooks(
    hooks: &[Hook],
    origin: &Origin,
    sources: &mut Sources,
    inputs: &mut Inputs,
    problems: &mut Problems,
) -> BTreeMap<Arc<str>, String> {
    let mut errors = BTreeMap::new();
    let is_selected = |hook: &&Hook| origin.only_hook.as_ref().map_or(hook.is_selected, |name| *name == hook.name);
    for hook in hooks.iter().filter(is_selected) {
        match hook.to_source(problems) {
            Ok(source) => sources.hooks.push(source),
            Err(why) => {
                problems.push(Diagnostic::broken("hook", format!("the hook `{}` cannot be loaded: {why}", hook.name)));
                errors.insert(hook.owner(), why);
            }
        }
        let neighbours = hook.span.file.folder.as_ref().and_then(|folder| inputs.list(folder).ok());
        for script in neighbours.iter().flatten().filter(|file| file.extension() == Some("rhai".as_ref())) {
            sources.scripts.extend(problems.keep(inputs.source(script)));
        }
    }
    errors
}

/// A mapping's transform must stay inside `transformsDir`.
fn transforms(
    hooks: &Hooks,
    paths: &Paths,
    inputs: &mut Inputs,
    problems: &mut Problems,
) -> HashMap<String, Result<PathBuf, String>> {
    let root = paths.config_folder().join("hooks/transforms");
    let folder = hooks.transforms_dir.as_ref().map_or(root.clone(), |written| {
        let of_config = paths.resolve(written, paths.config_folder());
        let folder = if of_config.starts_with(&root) { of_config } else { paths.resolve(written, &root) };
        if !folder.exists() {
            problems.warn_at(&written.span, "script", format!("there is no folder {}", folder.display()));
        }
        folder
    });
    let mappings = hooks.mappings.iter().flat_map(Node::items);
    let named = mappings.filter_map(|mapping| mapping.get("transform")?.get("module")?.as_text());
    let confine = |written: &str| {
        let path: PathBuf = folder.join(written.trim()).components().collect();
        let climbs =
            path.strip_prefix(&folder).map_or(true, |rest| rest.components().any(|step| step.as_os_str() == ".."));
        if climbs || path.exists() && !is_inside(&path, &folder) {
            return Err(format!("the transform `{written}` is outside {}", folder.display()));
        }
        // A link made later must be judged before it is followed.
        inputs.note(&path);
        if path.exists() { Ok(path) } else { Err(format!("there is no transform {}", path.display())) }
    };
    named.clone().map(str::to_owned).zip(named.map(confine)).collect()
}

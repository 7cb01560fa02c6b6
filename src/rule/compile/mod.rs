//! From source files to a [`RuleSet`], gathering every problem on the way.

mod fields;
mod flow;
mod hook;
mod matcher;
mod reads;
mod rule;
mod storm;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::index::Index;
use super::options::Options;
use super::spec::{EndpointSpec, MappingSpec, RuleEntry, RuleFile, Scheme, Settings, SourceSpec, TestSpec, UseSpec};
use super::{ChannelInfo, DIRECT_PATHS, Policy, Rule, RuleSet, lint, normal_path, presets};
use crate::channel::ChannelSpec;
use crate::diag::{Diagnostic, Problems, SourceFile};
use crate::document::{self, Entry, Kind, List, Node, Spanned};
use crate::event::action::{CONSOLE, LAST, TERMINAL};
use crate::event::{Text, names};
use crate::lang::script::Library;

pub use hook::{HookBody, HookSource, PluginHook, PluginSource, owner};
pub(super) use rule::Compiler;

/// The preset that is in force until a rule sends on `trouble`.
const NOTICES: &str = "notices";

/// A lookup of environment variables.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// All that rules are made from, already read from disk.
#[derive(Clone, Default)]
pub struct Sources {
    pub files: Vec<RuleSource>,
    pub scripts: Vec<Arc<SourceFile>>,
    /// `hooks.mappings`
    pub mappings: Option<Node>,
    /// `hooks.presets`
    pub presets: Vec<Spanned<String>>,
    /// The keys of `hooks.gmail` that are options of the Gmail preset, and defaults for mappings on its path.
    pub gmail: Vec<Entry>,
    /// Each transform that `hooks.mappings` names: its file, or why it may not be used.
    pub transforms: HashMap<String, Result<std::path::PathBuf, String>>,
    /// The selected directory hooks.
    pub hooks: Vec<HookSource>,
    pub plugins: Vec<PluginSource>,
    /// The names that a rule's `tools` may hold.
    pub tools: Vec<String>,
}

/// A rule file.
#[derive(Clone)]
pub struct RuleSource {
    pub file: Arc<SourceFile>,
    /// Values for its options.
    pub with: Vec<Entry>,
}

/// All that the rule files declare.
pub struct Compiled {
    pub rules: RuleSet,
    pub endpoints: IndexMap<String, Spanned<EndpointSpec>>,
    pub sources: IndexMap<String, Spanned<SourceSpec>>,
    pub channels: IndexMap<String, Spanned<ChannelSpec>>,
    pub settings: Settings,
    /// Each with the position of its file in [`Sources::files`].
    pub tests: Vec<(usize, Spanned<TestSpec>)>,
}

/// The rules of one file, preset or `hooks.mappings`, waiting to be compiled.
#[derive(Default)]
pub struct Unit {
    /// Goes in front of a rule's id.
    prefix: String,
    /// Names a rule that has no id.
    stem: String,
    options: Arc<Value>,
    /// `hooks.mappings`, whose transforms are kept inside one folder.
    is_config: bool,
    /// For a hook's rules that name no event.
    events: Vec<String>,
    entries: Vec<Spanned<RuleEntry>>,
}

/// Collects what the rule files, the mappings and the presets declare.
struct Collector<'a> {
    sources: &'a Sources,
    variables: Variables<'a>,
    problems: &'a mut Problems,
    units: Vec<Unit>,
    uses: Vec<UseSpec>,
    endpoints: IndexMap<String, Spanned<EndpointSpec>>,
    event_sources: IndexMap<String, Spanned<SourceSpec>>,
    channels: IndexMap<String, Spanned<ChannelSpec>>,
    settings: Option<Spanned<Settings>>,
}

pub fn compile(sources: &Sources, mut policy: Policy, variables: Variables, problems: &mut Problems) -> Compiled {
    let (units, uses, endpoints, event_sources, channels) = Default::default();
    let mut all =
        Collector { sources, variables, problems, units, uses, endpoints, event_sources, channels, settings: None };
    let mut tests = Vec::new();
    for (position, source) in sources.files.iter().enumerate() {
        tests.extend(all.file(source, String::new(), None).into_iter().map(|test| (position, test)));
    }
    all.mappings();
    all.presets(&sources.presets);
    let before_hooks = all.units.len();
    for hook in &sources.hooks {
        if let HookBody::Rules(source) = &hook.body {
            all.file(source, format!("hook:{}/", hook.name), Some(hook));
        }
    }
    let mut of_hooks = all.units.split_off(before_hooks);
    all.presets(&[]);
    let before_notices = all.units.len();
    if let Some(notices) = presets::find(NOTICES) {
        all.file(&RuleSource { file: notices.source(), with: Vec::new() }, format!("built-in:{NOTICES}/"), None);
    }
    let built_in = all.units.split_off(before_notices);

    for (name, channel) in &all.channels {
        let service = channel.service.clone();
        let default_recipient = channel.common.to.as_deref().map(Text::with_references);
        let info = ChannelInfo { service, default_recipient, is_unconfigured: false, is_ours_alone: true };
        policy.channels.insert(name.clone(), info);
    }
    policy.has_upstream = all.settings.as_ref().is_some_and(|settings| settings.upstream.is_some());
    let library = Library::new(&sources.scripts, all.problems);
    let context = rule::Context { policy: &policy, library: &library, variables, sources };
    let mut rules: Vec<Rule> =
        all.units.into_iter().flat_map(|unit| rule::compile_unit(unit, &context, all.problems)).collect();
    let mut hook_rules = Vec::new();
    for hook in &sources.hooks {
        let units = of_hooks.extract_if(.., |unit| unit.prefix == format!("hook:{}/", hook.name));
        hook_rules.extend(units.flat_map(|unit| rule::compile_unit(unit, &context, all.problems)));
        if let HookBody::Handler(script) = &hook.body {
            hook_rules.extend(hook::handler_rules(hook, script, &policy));
        }
    }
    hook_rules.sort_by_key(|rule| !rule.events.iter().all(|event| hook::is_family(event)));
    rules.extend(hook_rules);
    rules.extend(sources.plugins.iter().flat_map(|plugin| hook::plugin_rules(plugin, &policy)));
    let listeners: Vec<_> = rules.extract_if(.., |rule| rule.listening.is_some()).collect();
    check_ids(&rules, all.problems);
    // Equal rules with no `id` are told apart by their order, which cannot matter.
    let mut keys = HashSet::new();
    for rule in rules.iter_mut().filter(|rule| rule.key != rule.id) {
        while !keys.insert(rule.key.clone()) {
            rule.key = format!("{}+", rule.key).into();
        }
    }
    rules.sort_by_key(|rule| std::cmp::Reverse(rule.priority));
    let chosen = rules.len();
    if !rules.iter().any(|rule| rule.is_enabled && rule.hears(names::TROUBLE) && rule.action_names().contains(&"send"))
    {
        rules.extend(built_in.into_iter().flat_map(|unit| rule::compile_unit(unit, &context, all.problems)));
    }
    rules.extend(listeners);
    let has_transforms = rules.iter().any(|rule| rule.transform.is_some());
    let rules = RuleSet { index: Index::new(&rules), rules, chosen, library, policy, has_transforms };
    lint::check(&rules, &all.endpoints, all.problems);
    let settings = all.settings.map(|settings| settings.value).unwrap_or_default();
    Compiled { rules, endpoints: all.endpoints, sources: all.event_sources, channels: all.channels, settings, tests }
}

/// Fills `${NAME}` where it is needed at load. An unset one stays as written.
fn expand(text: &str, variables: Variables) -> String {
    Text::with_references(text).filled(variables).to_string()
}

impl Collector<'_> {
    fn file(&mut self, source: &RuleSource, prefix: String, hook: Option<&HookSource>) -> Vec<Spanned<TestSpec>> {
        let Some(written) = document::parse(&source.file, self.problems) else { return Vec::new() };
        if matches!(written.kind(), Kind::List(_)) {
            self.problems.push(written.expected("a map").help("put the list under `rules:`"));
            return Vec::new();
        }
        self.require_secrets(&written);
        let options = Options::resolve(&written, &source.with, hook.is_none(), self.problems);
        let Some(expanded) = options.expand_file(&written, self.problems) else { return Vec::new() };
        let Some(file) = document::read::<RuleFile>(&expanded, self.problems) else { return Vec::new() };

        let key_span = |section: &str, name: &str| {
            let entries = expanded.get(section).map(Node::entries).unwrap_or_default();
            entries.iter().find(|entry| *entry.key == name).map_or(&expanded.span, |entry| &entry.key.span).clone()
        };
        for (path, endpoint) in file.endpoints {
            self.endpoint(&path, Spanned { value: endpoint.value, span: key_span("endpoints", &path) });
        }
        for (path, source) in file.sources {
            self.source(&path, Spanned { value: source.value, span: key_span("sources", &path) });
        }
        for (name, channel) in file.channels {
            self.channel(name.to_lowercase(), Spanned { value: channel.value, span: key_span("channels", &name) });
        }
        match (file.settings, &self.settings) {
            (Some(second), Some(first)) => {
                let problem = Diagnostic::error("settings", "`settings` may stand in one file only");
                self.problems.push(problem.at(&second.span).help(format!("move these to {}", first.span.place())));
            }
            (settings, None) => self.settings = settings,
            (None, Some(_)) => {}
        }
        self.uses.extend(file.uses.0);
        let stem =
            std::path::Path::new(&source.file.name).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let options = Arc::new(options.to_json(&|text| expand(text, self.variables)));
        let events = hook.map(|hook| hook.events.clone()).unwrap_or_default();
        self.units.push(Unit { prefix, stem, options, is_config: false, events, entries: file.rules.0 });
        file.tests.0
    }

    /// A `secret` may be an option that is left out, but must not be forgotten.
    fn require_secrets(&mut self, written: &Node) {
        for Entry { key, value } in written.get("endpoints").map(Node::entries).unwrap_or_default() {
            let Some(verify) = value.get("verify") else { continue };
            let needs_one = verify.get("scheme").and_then(Node::as_text).is_some_and(|scheme| scheme != "none");
            if needs_one && verify.get("serviceAccount").is_none() && verify.get("secret").is_none() {
                let problem = Diagnostic::error("missing-key", format!("the endpoint `{}` has no `secret`", **key));
                self.problems.push(problem.at(&key.span).help("add `secret: \"${NAME}\"` under `verify`"));
            }
        }
    }

    fn endpoint(&mut self, path: &str, endpoint: Spanned<EndpointSpec>) {
        let path = normal_path(&expand(path, self.variables)).to_owned();
        let problem = |message: String| Diagnostic::error("endpoint", message).at(&endpoint.span);
        let has_idle_secret =
            endpoint.verify.as_ref().is_some_and(|verify| verify.scheme == Scheme::None && verify.secret.is_some());
        let refusal = match self.endpoints.get(&path) {
            _ if path.is_empty() || DIRECT_PATHS.contains(&path.as_str()) => {
                problem(format!("`/{path}` is built in, and cannot be an endpoint")).help("choose another path")
            }
            _ if has_idle_secret => {
                problem("the scheme `none` checks no `secret`".into()).help("use `token`, or remove the secret")
            }
            Some(first) if first.value != endpoint.value => {
                problem(format!("the endpoint `{path}` is declared twice, differently"))
                    .help(format!("the first is at {}; a preset takes another `path` in `with`", first.span.place()))
            }
            _ => return drop(self.endpoints.insert(path, endpoint)),
        };
        self.problems.push(refusal);
    }

    fn source(&mut self, path: &str, source: Spanned<SourceSpec>) {
        let path = normal_path(&expand(path, self.variables)).to_owned();
        let refusal = match self.event_sources.get(&path) {
            _ if path.is_empty() || DIRECT_PATHS.contains(&path.as_str()) => {
                format!("`/{path}` is built in, and cannot be a source's name")
            }
            Some(first) => format!("there is already a source `{path}`, at {}", first.span.place()),
            None => return drop(self.event_sources.insert(path, source)),
        };
        self.problems.error_at(&source.span, "source", refusal);
    }

    fn channel(&mut self, name: String, channel: Spanned<ChannelSpec>) {
        if [CONSOLE, LAST, TERMINAL].contains(&name.as_str()) || self.channels.contains_key(&name) {
            self.problems.error_at(&channel.span, "channel", format!("there is already a channel `{name}`"));
        } else {
            self.channels.insert(name, channel);
        }
    }

    fn mappings(&mut self) {
        let Some(node) = &self.sources.mappings else { return };
        let mappings: List<Spanned<Box<MappingSpec>>> = document::read(node, self.problems).unwrap_or_default();
        let mut seen = HashMap::new();
        let entries = mappings.0.into_iter().map(|Spanned { value: mut mapping, span }| {
            // OpenClaw lets mappings share an id.
            if let Some(id) = &mut mapping.id {
                let count = *seen.entry(id.value.clone()).and_modify(|count| *count += 1).or_insert(1);
                id.value += &if count > 1 { format!("-{count}") } else { String::new() };
            }
            Spanned { value: RuleEntry::Mapping(mapping), span }
        });
        self.units.push(Unit {
            stem: "mapping".into(),
            is_config: true,
            entries: entries.collect(),
            ..Unit::default()
        });
    }

    fn presets(&mut self, of_config: &[Spanned<String>]) {
        let mut uses = std::mem::take(&mut self.uses);
        for name in of_config {
            // A rule file that takes the same preset says more about it.
            if !uses.iter().any(|taken| *taken.preset == **name && taken.id.is_none()) {
                uses.push(UseSpec { preset: name.clone(), id: None, with: None });
            }
        }
        let mut taken = Vec::new();
        for UseSpec { preset: name, id, with } in uses {
            let Some(preset) = presets::find(&name) else {
                let problem = Diagnostic::error("unknown-name", format!("there is no preset `{}`", *name));
                self.problems.push(problem.at(&name.span).suggest(&name, presets::names()));
                continue;
            };

            let id = id.unwrap_or(name);
            if taken.contains(&id.value) {
                let problem = Diagnostic::error("repeated-id", format!("`{}` is used twice", *id));
                self.problems.push(problem.at(&id.span).help("give each use an `id` of its own"));
                continue;
            }
            taken.push(id.value.clone());
            if let Some(with) = with.as_ref().filter(|with| !matches!(with.kind(), Kind::Map(_) | Kind::Null)) {
                self.problems.push(with.expected("a map of options"));
            }
            let mut given = if preset.name == "gmail" { self.sources.gmail.clone() } else { Vec::new() };
            given.extend(with.iter().flat_map(Node::entries).cloned());
            given.push(Entry::new("id", &id.span, Kind::Text(id.value.clone())));
            self.file(&RuleSource { file: preset.source(), with: given }, format!("{}/", *id), None);
        }
    }
}

fn check_ids(rules: &[Rule], problems: &mut Problems) {
    let mut seen = HashMap::new();
    for rule in rules {
        if let Some(first) = seen.insert(&rule.id, &rule.span) {
            let problem = Diagnostic::error("repeated-id", format!("two rules have the id `{}`", rule.id));
            problems.push(problem.at(&rule.span).help(format!("the other is at {}", first.place())));
        }
    }
}

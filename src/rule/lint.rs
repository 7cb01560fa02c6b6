//! Warnings that need the whole rule set: what can never run.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::actions::ActionTemplate;
use super::matcher::Test;
use super::spec::EndpointSpec;
use super::step::Step;
use super::{Rule, RuleSet, WithoutList};
use crate::diag::{Diagnostic, Problems};
use crate::document::Spanned;
use crate::event::names;

/// Bounds the pairs compared when one path has thousands of rules.
const MAX_COMPARED: usize = 200;

pub fn check(set: &RuleSet, endpoints: &IndexMap<String, Spanned<EndpointSpec>>, problems: &mut Problems) {
    shadowed_rules(set, endpoints, problems);
    set.rules.iter().for_each(|rule| unreadable_requests(rule, endpoints, problems));
    for rule in set.rules().iter().filter(|rule| rule.is_enabled && rule.span.file.folder.is_some()) {
        problems.extend(dead_end(rule, set).map(|why| Diagnostic::warning("unreachable", why).at(&rule.span)));
    }
    for (path, endpoint) in endpoints {
        if endpoint.verify.is_some() && !set.names_path(path) {
            let message = format!("no rule names the path `{path}`, so its requests do nothing");
            let help = format!("add a rule with `match: {{ path: {path} }}`");
            problems.push(Diagnostic::warning("unreachable", message).at(&endpoint.span).help(help));
        }
    }
    let verify = |path: &String| endpoints.get(path)?.verify.as_ref();
    let is_open = |path: &String| verify(path).is_some_and(|verify| verify.scheme == super::spec::Scheme::None);
    let gives_tools = |step: &Step| match &step.action {
        ActionTemplate::Agent(run) => run.fixed.tools.as_ref().is_some_and(|tools| !tools.is_empty()),
        _ => false,
    };
    for rule in set.rules.iter().filter(|rule| rule.paths.iter().any(is_open) && rule.steps.iter().any(gives_tools)) {
        let message = format!("anyone who can reach the port can steer the tools of `{}`", rule.id);
        let help = "give its endpoint a scheme other than `none`";
        problems.push(Diagnostic::warning("open-tools", message).at(&rule.span).help(help));
    }
    let emitted: Vec<&str> = set.rules.iter().flat_map(|rule| rule.emitted_events()).collect();
    let families = std::collections::HashSet::<_>::from_iter(emitted.iter().flat_map(|made| names::families(made)));
    let is_emitted = |name: &str| families.contains(names::family(name));
    for rule in &set.rules {
        for unheard in rule.events.iter().filter(|name| names::is_custom(name) && !is_emitted(name)) {
            let warning = Diagnostic::warning("unreachable", format!("no rule emits `{unheard}`"));
            problems.push(warning.at(&rule.span).suggest(unheard, emitted.iter().copied()));
        }
    }
}

/// Why the rule, or a part of it, can never run.
fn dead_end(rule: &Rule, set: &RuleSet) -> Option<String> {
    let id = &rule.id;
    let is_on_jobs = rule.events.iter().all(|event| event.starts_with("job"));
    // The rules that it names come first, since one of those is nearly always the answer.
    let named = rule.only_texts_in("rule").into_iter().flatten().filter(|id| set.rule(id).is_some());
    let mut makers = named.chain(set.rules.iter().map(|maker| &*maker.id)).chain([
        "/agent",
        "/wake",
        "/command",
        "/chat",
        "/heartbeat",
    ]);
    if is_on_jobs && !makers.any(|maker| rule.may_match(&serde_json::json!({ "rule": maker }))) {
        return Some(format!("`{id}` waits for the jobs of a rule that does not exist"));
    }
    if rule.matcher.0.iter().any(|test| matches!(test, Test::Any(choices) if choices.is_empty())) {
        return Some(format!("the `any` of `{id}` is empty, so it never matches"));
    }
    let own = rule.emitted_events().find(|name| rule.hears(name))?;
    let is_heard = set.rules.iter().any(|other| other.hears(own) && (other.id != *id || other.listening.is_some()));
    (!is_heard).then(|| format!("`{id}` emits `{own}`, which only it hears, and a rule never fires on its own work"))
}

/// A method that is not let in, and a credential that an action would print as a mask.
fn unreadable_requests(rule: &Rule, endpoints: &IndexMap<String, Spanned<EndpointSpec>>, problems: &mut Problems) {
    let lets_in = |path: &String, method: &str| match endpoints.get(path).and_then(|it| it.methods.as_ref()) {
        Some(methods) => methods.iter().any(|allowed| allowed.name() == method),
        None => method == "POST",
    };
    for method in rule.matcher.methods() {
        if let Some(path) = rule.paths.first().filter(|_| !rule.paths.iter().any(|path| lets_in(path, method))) {
            let warning = Diagnostic::warning("unreachable", format!("`{path}` answers a {method} with 405"));
            let help = format!("write `endpoints: {{ {path}: {{ methods: [{method}, POST] }} }}`");
            problems.push(warning.at(&rule.span).help(help));
        }
    }
    let is_read_later = |name: &&str| rule.selection.keeps_name(name) && crate::event::is_credential(name);
    for name in rule.selection.names().filter(is_read_later).filter(|_| rule.scripts().next().is_none()) {
        let message = format!("`{name}` looks like a credential, so only `match` and a `respond` in `actions` read it");
        problems.push(Diagnostic::warning("credential", message).at(&rule.span));
    }
}

fn shadowed_rules(set: &RuleSet, endpoints: &IndexMap<String, Spanned<EndpointSpec>>, problems: &mut Problems) {
    let has_own_secret = |path: &str| {
        endpoints.get(path).and_then(|endpoint| endpoint.verify.as_ref()).is_some_and(|verify| verify.secret.is_some())
    };
    // The rules that have been reported for hiding a preset's.
    let mut reported = HashSet::new();
    // Earlier rules that own what they match, by path; `None` holds those for any path.
    let mut owners: HashMap<Option<&str>, Vec<&Rule>> = HashMap::new();
    for rule in set.rules().iter().filter(|rule| rule.is_enabled && rule.hears(names::WEBHOOK) && rule.broken.is_none())
    {
        let is_bound = rule.matcher.is_bound_to_paths();
        let places: Vec<_> =
            if is_bound { rule.paths.iter().map(|path| Some(path.as_str())).collect() } else { vec![None] };
        let shadow_at = |place: &Option<&str>| {
            let anywhere = owners.get(&None).filter(|_| !place.is_some_and(has_own_secret));
            let earlier = owners.get(place).into_iter().chain(anywhere).flatten();
            earlier.take(MAX_COMPARED).find(|earlier| takes_all_of(earlier, rule)).copied()
        };
        let shadows: Option<Vec<_>> = places.iter().map(shadow_at).collect();
        // Standing in front of a preset's rule is how one replaces it.
        let is_users = rule.span.file.folder.is_some() && rule.events.len() == 1;
        let shadow = shadows.and_then(|shadows| shadows.first().copied());
        // One that takes its whole path replaces all of it, which is seldom meant.
        let takes_all = |first: &&Rule| {
            first.span.file.folder.is_some()
                && !first.is_mapping
                && first.matcher.0.iter().all(|test| matches!(test, Test::Path(_) | Test::Event(_)))
        };
        if let Some(first) =
            shadow.filter(takes_all).filter(|first| rule.span.file.folder.is_none() && reported.insert(&first.id))
        {
            let message =
                format!("`{}` takes every request, so the preset's `{}` and its like never run", first.id, rule.id);
            problems.push(
                Diagnostic::warning("shadowed", message)
                    .at(&first.span)
                    .help("give it `continue: true`, or a condition"),
            );
        }
        if let Some(first) = shadow
            && is_users
        {
            let message =
                format!("the rule `{}` can never run: `{}` takes every request that it would match", rule.id, first.id);
            let help =
                format!("put it before `{}` ({}), or give that rule `continue: true`", first.id, first.span.place());
            problems.push(Diagnostic::warning("shadowed", message).at(&rule.span).help(help));
        }
        if !rule.continues {
            places.into_iter().for_each(|place| owners.entry(place).or_default().push(rule));
        }
    }
}

fn takes_all_of(earlier: &Rule, later: &Rule) -> bool {
    let ignores_payload = earlier.matcher.last_stage() == super::matcher::Stage::Envelope;
    let same_items = match (&earlier.for_each, &later.for_each) {
        (None, None) => true,
        // Its conditions are about one item, and say nothing of the whole list.
        (None, Some(_)) => ignores_payload,
        (Some(first), Some(second)) => first.path == second.path,
        (Some(first), None) => first.without_list != WithoutList::Miss && ignores_payload,
    };
    same_items && later.matcher.implies(&earlier.matcher)
}

//! Compiles a `match`.

use std::sync::Arc;

use super::rule::Compiler;
use crate::diag::Diagnostic;
use crate::document::{Entry, Kind, Node, Spanned};
use crate::event::{Text, names};
use crate::lang::condition::{ConditionReader, FieldCondition, Subject};
use crate::rule::matcher::{Matcher, Test};
use crate::rule::spec::{MatchSpec, Method, Name};
use crate::rule::{DIRECT_PATHS, normal_path};

const BUILT_IN_COMMANDS: [&str; 11] =
    ["new", "reset", "stop", "compact", "model", "status", "help", "start", "approve", "deny", "answer"];

/// The events and paths that a `match` asks for, outside any `not`.
#[derive(Default)]
pub struct Subscriptions {
    events: Vec<String>,
    paths: Vec<String>,
}

impl Subscriptions {
    /// `default` are the events of a rule that names neither.
    pub fn into_events_and_paths(mut self, default: &[String]) -> (Vec<String>, Vec<String>) {
        if self.events.is_empty() && self.paths.is_empty() {
            self.events = default.to_vec();
        }
        if self.events.is_empty() || !self.paths.is_empty() && !self.events.iter().any(|name| name == names::WEBHOOK) {
            self.events.push(names::WEBHOOK.into());
        }
        (self.events, self.paths)
    }
}

impl Compiler<'_> {
    pub fn matcher(&mut self, spec: &MatchSpec, subscriptions: &mut Subscriptions) -> Matcher {
        let mut tests = Vec::new();
        if let Some(line) = &spec.schedule {
            self.problems.error_at(&line.span, "bad-value", "`schedule` belongs directly under `match`");
        }
        for (key, list) in [("event", &spec.event), ("path", &spec.path)] {
            if let Some(empty) = list.as_ref().filter(|list| list.is_empty()) {
                self.problems.error_at(&empty.span, "bad-value", format!("`{key}` names nothing"));
            }
        }
        if let Some(events) = &spec.event {
            events.iter().for_each(|name| self.check_event(name));
            let events: Vec<_> = events.iter().map(|name| name.value.clone()).collect();
            subscriptions.events.extend(events.clone());
            tests.push(Test::Event(events));
        }
        if let Some(Spanned { value, span }) = &spec.command {
            let name = value.trim_start_matches('/').to_lowercase();
            if !crate::pattern!(r"^[a-z][\w-]*$").is_match(&name) || BUILT_IN_COMMANDS.contains(&name.as_str()) {
                self.problems.error_at(span, "bad-value", format!("`/{name}` is built in, or cannot be a command"));
            }
            subscriptions.events.push(names::CHAT_COMMAND.into());
            self.commands.push(name.clone());
            let fields = Node::new(span.clone(), Kind::Map(vec![Entry::new("command", span, Kind::Text(name))]));
            tests.push(Test::Event(vec![names::CHAT_COMMAND.into()]));
            tests.extend(self.conditions(&Some(fields), Subject::Source, "payload").into_iter().map(Test::Payload));
        }
        tests.extend(spec.time.as_ref().and_then(|hours| self.hours(hours)).map(Test::Time));
        // OpenClaw takes an empty path for no condition.
        let paths: Vec<_> =
            spec.path.iter().flat_map(|paths| paths.iter()).filter_map(|path| self.path(path)).collect();
        if !paths.is_empty() {
            subscriptions.paths.extend(paths.clone());
            tests.push(Test::Path(paths));
        }
        if let Some(Spanned { value: methods, span }) = &spec.method {
            if methods.contains(&Method::Head) {
                self.problems.error_at(span, "bad-value", "a HEAD is answered at once, and makes no event");
            }
            tests.push(Test::Method(methods.iter().map(|method| method.name().to_owned()).collect()));
        }
        if let Some(Spanned { value, span }) = &spec.source {
            let field = Entry::new("source", span, Kind::Text(value.clone()));
            let fields = Some(Node::new(span.clone(), Kind::Map(vec![field])));
            tests.extend(self.conditions(&fields, Subject::Source, "payload").into_iter().map(Test::Payload));
        }
        tests.extend(self.conditions(&spec.headers, Subject::Headers, "headers").into_iter().map(Test::Header));
        tests.extend(self.conditions(&spec.query, Subject::Query, "query").into_iter().map(Test::Query));
        tests.extend(self.conditions(&spec.payload, Subject::Payload, "payload").into_iter().map(Test::Payload));
        for part in spec.all.iter().flat_map(|parts| parts.iter()) {
            tests.extend(self.matcher(part, subscriptions).0);
        }
        if let Some(choices) = &spec.any {
            tests.push(Test::Any(choices.iter().map(|choice| self.matcher(choice, subscriptions)).collect()));
        }
        if let Some(inner) = &spec.not {
            tests.push(Test::Not(self.matcher(inner, &mut Subscriptions::default())));
        }
        tests.extend(spec.when.as_ref().and_then(|when| self.when(when)));
        Matcher(tests)
    }

    pub fn when(&mut self, source: &Name) -> Option<Test> {
        Some(Test::When(self.expression(source, true)?, Arc::new(source.trim().into())))
    }

    fn conditions(&mut self, fields: &Option<Node>, subject: Subject, owner: &str) -> Vec<FieldCondition> {
        let Some(fields) = fields else { return Vec::new() };
        for Entry { key, .. } in fields.entries() {
            if subject == Subject::Headers && names::PROOF_HEADERS.contains(&key.to_lowercase().as_str()) {
                let message = format!("`{}` is a credential, which rules read as absent", **key);
                let help = "check it with an endpoint: `verify: { scheme: token, header: ... }`";
                self.problems.push(Diagnostic::warning("credential", message).at(&key.span).help(help));
            }
        }
        self.note_unset(&fields.to_json().to_string(), &fields.span);
        let variables = self.context.variables;
        let expand = |text: &str| {
            let filled = Text::with_references(text).filled(variables);
            filled.references().next().is_none().then(|| filled.to_string())
        };
        let conditions =
            ConditionReader { subject, expand: &expand, problems: &mut self.problems }.fields(fields, owner);
        for condition in &conditions {
            match subject {
                Subject::Headers | Subject::Query => {
                    condition.path().iter().for_each(|name| self.selection.add_name(name))
                }
                _ => self.selection.add(condition.path()),
            }
        }
        conditions
    }

    fn path(&mut self, written: &Name) -> Option<String> {
        let path = normal_path(&self.expand(written)).to_owned();
        let base = &self.context.policy.base_path;
        let warning = |message| Diagnostic::warning("unreachable", message).at(&written.span);
        if let Some(rest) = path.strip_prefix(base).and_then(|rest| rest.strip_prefix('/')) {
            let message = format!("`path` is relative to /{base}, so this one means /{base}/{path}");
            self.problems.push(warning(message).help(format!("write `{rest}`")));
        } else if DIRECT_PATHS.contains(&path.as_str()) {
            self.problems
                .push(warning(format!("/{base}/{path} is built in, and no rule sees it")).help("choose another path"));
        } else if path.contains('*') {
            let help = "for a pattern, write `when: glob(path, \"...\")`";
            self.problems.push(warning("`path` is compared as it stands".into()).help(help));
        }
        Some(path).filter(|path| !path.is_empty())
    }

    fn check_event(&mut self, Spanned { value: name, span }: &Name) {
        if !names::is_listenable(name) {
            let problem = Diagnostic::error("unknown-event", format!("nothing emits `{name}`")).at(span);
            let help = match crate::diag::nearest(name, names::built_in()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => {
                    format!("for a sender's own kind, match on `headers` or `payload`; `emit` makes `custom:{name}`")
                }
            };
            self.problems.push(problem.help(help));
        }
    }
}

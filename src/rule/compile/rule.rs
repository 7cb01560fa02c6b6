//! Compiles one rule.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::{Sources, Unit, Variables, expand};
use crate::diag::{Diagnostic, Problems, Severity, Span};
use crate::document::{Spanned, Switchable};
use crate::event::action::ScriptRef;
use crate::event::plan::Pacing;
use crate::event::{RuleId, Selection, names};
use crate::lang::script::{Expression, Library};
use crate::lang::template::{Dialect, Template};
use crate::lang::{FieldPath, functions};
use crate::rule::actions::ActionTemplate;
use crate::rule::matcher::Test;
use crate::rule::spec::{MappingSpec, Name, RetrySpec, RuleEntry, RuleSpec, ScriptSpec, may_recall};
use crate::rule::{Dedupe, ForEach, Policy, Rule, WithoutList, normal_path};

const DEFAULT_DEDUPE_WINDOW: Duration = Duration::from_secs(24 * 3600);

/// What all rules are compiled against.
pub struct Context<'a> {
    pub policy: &'a Policy,
    pub library: &'a Library,
    pub variables: Variables<'a>,
    pub sources: &'a Sources,
}

/// One rule being compiled. What cannot be compiled is reported and left out.
pub struct Compiler<'a> {
    pub context: &'a Context<'a>,
    pub unit: &'a Unit,
    pub dialect: Dialect,
    pub problems: Problems,
    /// The rule hears webhooks, or events that may come from one.
    pub hears_webhooks: bool,
    /// What the templates of the present step read.
    pub reads_event: bool,
    pub reads_batch: bool,
    pub picks_recipient: bool,
    /// Whether one firing can stand for several events, each of which counts.
    pub joins_events: bool,
    /// Whether its flow acts on GitHub, where anyone may read what its model says.
    pub is_public: bool,
    /// Its `limit`, if that has `cost`.
    pub cost_limit: Option<Span>,
    /// What any part of it reads of the payload.
    pub selection: Selection,
    pub id: RuleId,
    pub timezone: TimeZone,
    /// While the steps of a flow are compiled.
    pub earlier: Option<super::reads::Earlier>,
    /// The hidden rules of its `wait.for` and `cancelOn`.
    pub listeners: Vec<Rule>,
    /// Its `forEach`, as written.
    pub list: Option<Name>,
    /// The chat commands that it matches.
    pub commands: Vec<String>,
    /// The first variable that its conditions or changes name, and that is not set.
    pub unset: Option<Name>,
    /// What its templates read of `@vars`, each with whether the `@` is left out.
    pub variables: Vec<(Name, bool)>,
}

pub fn compile_unit(mut unit: Unit, context: &Context, problems: &mut Problems) -> Vec<Rule> {
    let entries = std::mem::take(&mut unit.entries);

    let compile = |(position, Spanned { value: entry, span }): (usize, Spanned<RuleEntry>)| {
        let mut compiler = Compiler {
            context,
            unit: &unit,
            dialect: Dialect::Rule,
            problems: Problems::default(),
            hears_webhooks: true,
            reads_event: false,
            reads_batch: false,
            picks_recipient: false,
            joins_events: false,
            is_public: false,
            cost_limit: None,
            selection: Selection::default(),
            id: RuleId::default(),
            timezone: context.policy.timezone.clone(),
            earlier: None,
            listeners: Vec::new(),
            list: None,
            commands: Vec::new(),
            unset: None,
            variables: Vec::new(),
        };
        let ((spec, without_list), digest, mut recalls) = match entry {
            RuleEntry::Rule(spec, digest, recalls) => ((*spec, WithoutList::Miss), digest, recalls),
            RuleEntry::Mapping(mapping) => (compiler.mapping(*mapping, &span), None, Vec::new()),
        };
        let id = spec.id.as_ref().map_or_else(|| format!("{}-{}", unit.stem, position + 1), |id| id.value.clone());
        let mut rule = compiler.rule(spec, format!("{}{id}", unit.prefix), span, without_list);
        // Any rule may call that function.
        recalls.extend(context.sources.scripts.iter().any(|script| may_recall(&script.text)).then(String::new));
        rule.recalls = recalls;
        if let Some(digest) = digest {
            rule.key = format!("{}no-id#{digest}", unit.prefix).into();
            if rule.flow.is_some() {
                let problem = Diagnostic::error("missing-key", "a rule with `steps` needs an `id`").at(&rule.span);
                compiler.problems.push(problem.help("its flows find it by that after an edit"));
            } else if rule.storm.is_on() || rule.dedupe.is_some() || rule.absent.is_some() {
                let message = "this rule has no `id`, so an edit makes it a new rule, without its held events and keys";
                compiler.problems.push(Diagnostic::warning("no-id", message).at(&rule.span).help("give it an `id`"));
            }
        }
        let fault = compiler.problems.all().iter().find(|problem| problem.severity > Severity::Warning);
        rule.broken = fault.map(|fault| format!("it is broken: {}", fault.one_line()));
        problems.extend(compiler.problems.all().iter().cloned());
        [rule].into_iter().chain(compiler.listeners)
    };
    entries.into_iter().enumerate().flat_map(compile).collect()
}

impl Compiler<'_> {
    fn mapping(&mut self, mut mapping: MappingSpec, span: &Span) -> (RuleSpec, WithoutList) {
        self.dialect = Dialect::Mapping;
        let paths = mapping.matcher.iter().flat_map(|matcher| &matcher.path).flat_map(|paths| paths.iter());
        let is_gmail = paths.map(|path| normal_path(path)).eq(["gmail"]);
        let mut without_list = WithoutList::Own;
        if is_gmail {
            let text = |name: &str| {
                let node = &self.context.sources.gmail.iter().find(|entry| *entry.key == name)?.value;
                Some(Spanned { value: node.as_text()?.to_owned(), span: node.span.clone() })
            };
            mapping.model = mapping.model.or_else(|| text("model"));
            mapping.thinking = mapping.thinking.or_else(|| text("thinking"));
            if mapping.for_each.is_none() && mapping.transform.is_none() {
                mapping.for_each = Some(Spanned { value: "messages".into(), span: span.clone() });
                without_list = WithoutList::RunOnce;
            }
        }
        (mapping.into_rule(span, &mut self.problems), without_list)
    }

    fn rule(&mut self, spec: RuleSpec, id: String, span: Span, without_list: WithoutList) -> Rule {
        let transform = spec.transform.and_then(|script| self.script(script));
        self.id = id.into();
        let zone = |name: Name| self.check(functions::time_zone(&self.expand(&name)), "bad-value", &name.span);
        self.timezone = spec.timezone.and_then(zone).unwrap_or_else(|| self.context.policy.timezone.clone());

        let mut subscriptions = super::matcher::Subscriptions::default();
        let mut conditions = spec.matcher.unwrap_or_default();
        let schedule = conditions.schedule.take();
        let mut matcher = self.without_storing(|compiler| compiler.matcher(&conditions, &mut subscriptions));
        let is_when = |test: &Test| matches!(test, Test::When(..));
        if let Some(line) = &schedule
            && !matcher.0.iter().all(is_when)
        {
            let message = "`schedule` is an event of its own, so only `when` can stand beside it";
            self.problems.error_at(&line.span, "bad-value", message);
        }
        matcher.0.extend(spec.when.and_then(|when| self.without_storing(|compiler| compiler.when(&when))));
        let (events, paths) = if schedule.is_some() {
            (vec![names::SCHEDULE.into()], Vec::new())
        } else {
            subscriptions.into_events_and_paths(&self.unit.events)
        };
        self.hears_webhooks =
            events.iter().any(|name| name == "webhook" || name.starts_with("custom") || name.starts_with("job"));

        let declared = Vec::from_iter(spec.vars.iter().flatten().map(|(name, _)| name.clone()));
        let vars = spec.vars.into_iter().flatten();
        let vars = vars.filter_map(|(name, source)| Some((name, self.expression(&source, false)?))).collect();
        let dedupe = on(spec.dedupe).map(|dedupe| Dedupe {
            key: self.optional_word(&dedupe.key),
            value: self.optional_word(&dedupe.value),
            window: dedupe.window.map_or(DEFAULT_DEDUPE_WINDOW, |window| window.0),
        });
        let pacing = Pacing {
            max_age_ms: on(spec.max_age).map(|age| age.millis()),
            concurrency: on(spec.concurrency).map(u32::from),
            ..Pacing::default()
        };
        let pacing = with_retry(pacing, spec.retry);
        self.list = spec.for_each.clone();
        let for_each = spec.for_each.and_then(|field| self.for_each(&field, without_list));
        let is_awaited = names::has_awaited(&events);
        if let Some(absent) = spec.absent.as_ref().filter(|_| is_awaited || schedule.is_some()) {
            self.problems.error_at(&absent.span, "wrong-event", "`absent` cannot watch a schedule or an awaited event");
        }
        let is_watching = spec.threshold.is_some() || spec.absent.is_some();
        let storm = self.storm(on(spec.batch), on(spec.limit), on(spec.during), spec.threshold);
        self.joins_events = storm.joins_events();
        let (steps, flow): (Vec<_>, _) = match spec.steps {
            Some(steps) => {
                if !spec.actions.is_empty() {
                    self.problems.error_at(&steps.span, "bad-value", "a rule has `actions` or `steps`, not both");
                }
                (self.steps(steps, &events, pacing, &storm), Some(self.flow(spec.cancel_on, spec.singleton)))
            }
            None => {
                if let Some(written) = &spec.cancel_on {
                    self.refuse_outside_flow("cancelOn", &written.span);
                }
                if let Some(written) = &spec.singleton {
                    self.refuse_outside_flow("singleton", &written.span);
                }
                (spec.actions.0.into_iter().filter_map(|action| self.action(action, &events, &storm)).collect(), None)
            }
        };
        let absent = spec.absent.map(|absent| self.absent(absent));
        if is_awaited && for_each.is_some() && steps.iter().any(|step| step.action.changes_payload()) {
            self.problems.error_at(
                &span,
                "bad-value",
                "`forEach` cannot stand with `set`, `redact` or `js` on this event",
            );
        }

        if storm.is_on() && steps.iter().any(|step| step.action.decides()) {
            let message = "`batch`, `limit` and `during` hold only jobs: this gate decides every time";
            self.problems.warn_at(&span, "storm", message);
        }

        if let Some(name) = self.unset.take().filter(|_| steps.iter().any(|step| step.action.decides())) {
            let message = format!("{} is not set, so this gate denies all that it could be about", name.value);
            self.problems.push(Diagnostic::broken("unset-variable", message).at(&name.span));
            // What cannot be tested must not let an event by.
            matcher.0.retain(|test| match test {
                Test::Payload(field) => !field.wanted.to_string().contains("${"),
                other => matches!(other, Test::Event(_)),
            });
        }
        self.check_variables(declared, &matcher, transform.is_some());
        let emits_payload = steps.iter().any(|step| matches!(step.action, ActionTemplate::Emit(_, None)));
        if transform.is_some() || emits_payload {
            self.selection.add(&[]);
        }
        if steps.iter().any(|step| matches!(step.action, ActionTemplate::Script(_))) {
            self.selection.keep_all_names();
        }
        Rule {
            is_mapping: self.unit.is_config,
            selection: std::mem::take(&mut self.selection),
            schedule: schedule.and_then(|line| self.clock(&line)),
            flow,
            absent,
            listening: None,
            recalls: Vec::new(),
            because: spec.because.unwrap_or_default(),
            commands: std::mem::take(&mut self.commands),
            is_enabled: spec.enabled.unwrap_or(true),
            storm,
            transform,
            passes_event_on: steps.iter().any(|step| step.reads_event) || emits_payload,
            key: self.id.clone(),
            id: self.id.clone(),
            about: spec.about,
            span: spec.id.map_or(span, |id| id.span),
            priority: spec.priority.unwrap_or(0),
            steps,
            events,
            paths,
            broken: None,
            matcher,
            for_each,
            vars,
            dedupe,
            continues: spec.continues.unwrap_or(is_watching),
            pacing,
            timezone: self.timezone.clone(),
        }
    }

    pub(in crate::rule) fn for_each(&mut self, field: &Name, without_list: WithoutList) -> Option<ForEach> {
        self.selection.has_items = true;
        if ["$", "$[*]"].contains(&field.trim()) {
            self.selection.add(&[]);
            return Some(ForEach { written: "".into(), path: FieldPath::default(), without_list });
        }
        let written = field.strip_prefix("$.").unwrap_or(field);
        let path = self.check(FieldPath::parse(written), "bad-path", &field.span)?;
        self.selection.add(&path.0);
        Some(ForEach { written: written.into(), path, without_list })
    }

    pub fn script(&mut self, ScriptSpec { module, export }: ScriptSpec) -> Option<ScriptRef> {
        let located = match self.context.sources.transforms.get(&*module).filter(|_| self.unit.is_config) {
            Some(confined) => confined.clone().map_err(|why| Diagnostic::broken("script", why).at(&module.span)),
            None => Ok(module.span.locate(&self.expand(&module)).components().collect()),
        };
        Some(ScriptRef { module: self.problems.keep(located)?, export })
    }

    pub fn check<T>(&mut self, result: Result<T, String>, code: &'static str, span: &Span) -> Option<T> {
        self.problems.keep_at(span, code, result)
    }

    pub fn expand(&self, text: &str) -> String {
        expand(text, self.context.variables)
    }

    pub fn note_unset(&mut self, text: &str, span: &Span) {
        if self.unset.is_none() && text.contains("${") {
            let filled = crate::event::Text::with_references(text).filled(self.context.variables);
            self.unset = filled.references().next().map(|name| Spanned { value: name.to_owned(), span: span.clone() });
        }
    }

    pub fn expression(&mut self, source: &Name, is_condition: bool) -> Option<Expression> {
        self.note_unset(source, &source.span);
        self.check_expression_reads(source, is_condition, &source.span);
        crate::lang::script::select(&self.expand(source), &mut self.selection);
        let compiled = self.context.library.compile(&self.expand(source), &source.span, &self.unit.options);
        self.problems.keep(compiled)
    }

    /// A template in which `${NAME}` stays a reference.
    pub fn template(&mut self, source: &Name) -> Option<Template> {
        let template = Template::compile(source, &source.span, self.dialect, self.context.library, &mut self.problems)?;
        template.select(&mut self.selection);
        self.check_template_reads(&template, &source.span);
        let spanned = |name: &str| Spanned { value: name.to_owned(), span: source.span.clone() };
        self.variables.extend(template.variables().map(|(name, lacks_sign)| (spanned(name), lacks_sign)));
        self.reads_event |= template.reads_event();
        self.reads_batch |= template.field_names().any(|field| field.starts_with("@batch"));
        if let Some(rest) = template.field_names().find_map(|field| field.strip_prefix("body.")) {
            let message = format!("`{{{{body.{rest}}}}}` reads a payload field called `body`, not the request's body");
            let help = format!("write `{{{{{rest}}}}}`; if the field is meant, `{{{{payload.body.{rest}}}}}`");
            self.problems.push(Diagnostic::warning("body-prefix", message).at(&source.span).help(help));
        }
        Some(template)
    }

    /// A template for a name that decides where a job goes, so `${NAME}` is filled in now.
    pub fn word(&mut self, source: &Name) -> Option<Template> {
        self.template(&Spanned { value: self.expand(source), span: source.span.clone() })
    }
}

pub fn with_retry(pacing: Pacing, retry: Option<Switchable<RetrySpec>>) -> Pacing {
    match retry {
        Some(Switchable(None)) => Pacing { attempts: Some(1), ..pacing },
        Some(Switchable(Some(retry))) => Pacing {
            attempts: retry.attempts.map(u32::from),
            retry_for_ms: retry.window.map_or(pacing.retry_for_ms, |window| window.millis()),
            ..pacing
        },
        None => pacing,
    }
}

fn on<T>(setting: Option<Switchable<T>>) -> Option<T> {
    setting.and_then(|setting| setting.0)
}

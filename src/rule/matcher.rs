//! A rule's `match`, compiled.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::event::plan::Miss;
use crate::event::{Format, names};
use crate::lang::Scope;
use crate::lang::condition::{Captures, FieldCondition};
use crate::lang::script::{Expression, Library};
use crate::lang::value::{abbreviated, is_truthy};

/// A list of tests that must all hold.
#[derive(Default)]
pub struct Matcher(pub Vec<Test>);

/// One key of a `match`.
pub enum Test {
    Event(Vec<String>),
    Path(Vec<String>),
    Method(Vec<String>),
    Header(FieldCondition),
    Query(FieldCondition),
    Payload(FieldCondition),
    Time(crate::lang::clock::Clock),
    Any(Vec<Matcher>),
    Not(Matcher),
    /// The expression, and its source.
    When(Expression, Arc<Value>),
}

/// The order in which a rule's tests are made.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Once for the request.
    Envelope,
    /// For each `forEach` item.
    Payload,
    /// After `vars`, which Rhai may read.
    Script,
}

/// The first miss, if any.
pub type Tested = Result<Option<Miss>, String>;

impl Matcher {
    pub fn test(&self, stage: Stage, scope: &Scope, library: &Library, captures: &mut Captures) -> Tested {
        first_miss(self.0.iter().filter(|test| test.stage() == stage), scope, library, captures)
    }

    /// [`Self::test`] for a rule's `match`, which also sees the values that are not stored.
    pub fn test_request(&self, stage: Stage, scope: &Scope, library: &Library, captures: &mut Captures) -> Tested {
        match scope.unstored() {
            Some(unstored) => {
                self.test(stage, &scope.with_unstored(), library, captures).map_err(|why| unstored.scrub(why))
            }
            None => self.test(stage, scope, library, captures),
        }
    }

    pub fn last_stage(&self) -> Stage {
        self.0.iter().map(Test::stage).max().unwrap_or(Stage::Envelope)
    }

    /// Whether every event that meets `self` is sure to meet `other`, events and paths aside.
    pub fn implies(&self, other: &Self) -> bool {
        other.0.iter().all(|needed| {
            matches!(needed, Test::Event(_) | Test::Path(_))
                || self.0.iter().any(|given| match (given, needed) {
                    (Test::Header(given), Test::Header(needed))
                    | (Test::Query(given), Test::Query(needed))
                    | (Test::Payload(given), Test::Payload(needed)) => given.implies(needed),
                    (Test::Method(given), Test::Method(needed)) => given.iter().all(|it| needed.contains(it)),
                    (Test::When(_, given), Test::When(_, needed)) => {
                        given == needed && !given.to_string().contains("vars")
                    }
                    _ => false,
                })
        })
    }

    /// Whether it has a `not` on a JSONPath that may select several nodes.
    pub fn negates_many(&self) -> bool {
        self.0.iter().any(|test| match test {
            Test::Payload(field) => field.negates_many(),
            Test::Any(choices) => choices.iter().any(Self::negates_many),
            Test::Not(inner) => inner.negates_many(),
            _ => false,
        })
    }

    /// Those that its own `method` key names.
    pub fn methods(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|test| if let Test::Method(methods) = test { methods.as_slice() } else { &[] })
    }

    /// Whether it can only match on the paths of its own `path` key.
    pub fn is_bound_to_paths(&self) -> bool {
        self.0.iter().any(|test| matches!(test, Test::Path(_)))
    }

    /// Whether its conditions on the path, also those under `any` and `not`, leave this one possible.
    pub fn allows_path(&self, path: &str) -> bool {
        self.0.iter().all(|test| match test {
            Test::Path(paths) => paths.iter().any(|own| own == path),
            Test::Any(choices) => choices.iter().any(|choice| choice.allows_path(path)),
            Test::Not(inner) => !matches!(inner.0[..], [Test::Path(_)]) || !inner.allows_path(path),
            _ => true,
        })
    }

    /// As it was written.
    pub fn wanted(&self) -> Value {
        let describe = |test: &Test| match test {
            Test::Event(names) => ("event".to_owned(), one_or_list(names)),
            Test::Path(paths) => ("path".to_owned(), one_or_list(paths)),
            Test::Method(methods) => ("method".to_owned(), one_or_list(methods)),
            Test::Header(field) | Test::Query(field) | Test::Payload(field) => {
                (field.label.to_string(), (*field.wanted).clone())
            }
            Test::Time(hours) => ("time".to_owned(), json!(hours.written)),
            Test::Any(choices) => ("any".to_owned(), choices.iter().map(Self::wanted).collect()),
            Test::Not(inner) => ("not".to_owned(), inner.wanted()),
            Test::When(_, source) => ("when".to_owned(), (**source).clone()),
        };
        self.0.iter().map(describe).collect()
    }
}

fn first_miss<'a>(
    tests: impl IntoIterator<Item = &'a Test>,
    scope: &Scope,
    library: &Library,
    captures: &mut Captures,
) -> Tested {
    tests.into_iter().find_map(|test| test.run(scope, library, captures).transpose()).transpose()
}

pub fn one_or_list(names: &[String]) -> Value {
    if let [only] = names { json!(only) } else { json!(names) }
}

pub fn miss(field: &str, wanted: Value, found: Option<Value>) -> Miss {
    Miss { field: field.into(), wanted: Arc::new(wanted), found }
}

/// Tests a header or a parameter. Of a value that is not stored, neither a capture nor a miss tells anything.
fn test_field<'a>(
    field: &FieldCondition,
    scope: &Scope<'a>,
    fields: fn(&Scope<'a>) -> &'a Arc<Value>,
    captures: &mut Captures,
) -> Tested {
    let stored = fields(&Scope { sees_unstored: false, vars: scope.vars.clone(), ..*scope });
    match field.path().first().map(|name| (stored.get(name), fields(scope).get(name))) {
        Some((masked, real)) if masked != real => {
            let missed = field.test(fields(scope), Format::Json, &mut Vec::new())?;
            Ok(missed.map(|missed| Miss { found: Some("[secret]".into()), ..missed }))
        }
        _ => field.test(stored, Format::Json, captures),
    }
}

impl Test {
    fn stage(&self) -> Stage {
        match self {
            Self::Event(_) | Self::Path(_) | Self::Method(_) | Self::Time(_) => Stage::Envelope,
            Self::Header(_) | Self::Query(_) => Stage::Envelope,
            Self::Payload(_) => Stage::Payload,
            Self::Any(choices) => choices.iter().map(Matcher::last_stage).max().unwrap_or(Stage::Envelope),
            Self::Not(inner) => inner.last_stage(),
            Self::When(..) => Stage::Script,
        }
    }

    fn run(&self, scope: &Scope, library: &Library, captures: &mut Captures) -> Tested {
        let event = scope.event;
        Ok(match self {
            Self::Event(listened) => (!listened.iter().any(|listened| names::covers(listened, &event.name)))
                .then(|| miss("event", one_or_list(listened), Some(json!(event.name)))),
            Self::Path(paths) => (!paths.iter().any(|path| Some(path.as_str()) == event.path()))
                .then(|| miss("path", one_or_list(paths), event.path().map(Value::from))),
            Self::Method(methods) => {
                let method = event.request.as_ref().map(crate::event::Request::method);
                let is_wanted = methods.iter().any(|wanted| Some(wanted.as_str()) == method);
                (!is_wanted).then(|| miss("method", one_or_list(methods), method.map(Value::from)))
            }
            Self::Time(hours) => (hours.opening(scope.time) != scope.time).then(|| {
                let now = scope.time.to_zoned_datetime(scope.timezone.clone()).strftime("%a %H:%M").to_string();
                miss("time", json!(hours.written), Some(now.into()))
            }),
            Self::Header(field) => test_field(field, scope, Scope::headers, captures)?,
            Self::Query(field) => test_field(field, scope, Scope::query, captures)?,
            Self::Payload(field) => field.test(scope.payload, event.payload.format, captures)?,
            Self::Any(choices) => {
                let (mut wanted, mut found) = (Vec::new(), serde_json::Map::new());
                for choice in choices {
                    let kept = captures.len();
                    let Some(missed) = first_miss(&choice.0, scope, library, captures)? else { return Ok(None) };
                    captures.truncate(kept);
                    wanted.push(json!({ &*missed.field: missed.wanted }));
                    found.insert(missed.field.to_string(), missed.found.into());
                }
                Some(miss("any", wanted.into(), Some(found.into())))
            }
            Self::Not(inner) => first_miss(&inner.0, scope, library, &mut Vec::new())?.is_none().then(|| {
                let unwanted = inner.wanted().to_string().replace('"', "");
                miss("not", json!(format!("anything but {unwanted}")), Some(json!("just that")))
            }),
            Self::When(expression, source) => {
                let result = library.evaluate(expression, scope).map_err(|why| format!("`when` failed: {why}"))?;
                let missed =
                    || Miss { field: "when".into(), wanted: source.clone(), found: Some(abbreviated(&result)) };
                (!is_truthy(&result)).then(missed)
            }
        })
    }
}

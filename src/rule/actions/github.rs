//! `github`. Its target is the event's own issue, pull request or run, unless it names another.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::JobTemplate;
use crate::diag::{Diagnostic, Span};
use crate::document::{ByteSize, List, Node};
use crate::event::action::{GithubCall, GithubOperation, MAX_RESULT_BYTES};
use crate::event::plan::Fault;
use crate::event::{Action, Piece, Text};
use crate::lang::template::Template;
use crate::lang::value::{text, truncate};
use crate::pattern;
use crate::rule::compile::Compiler;
use crate::rule::guard;
use crate::rule::outline::Outline;
use crate::rule::render::{JsonTemplate, Renderer};
use crate::rule::spec::{Method, Name, TextOrNumber};
use crate::rule::target::Target;

/// Where GitHub's payloads and `custom:github` have each thing. The first that is there counts.
const REPOSITORY: &[&str] = &["/repository/full_name", "/repository"];
const NUMBER: &[&str] = &["/issue/number", "/pull_request/number", "/number", "/workflow_run/pull_requests/0/number"];
const RUN: &[&str] = &["/workflow_run/id", "/workflow_job/run_id", "/run"];
const ATTEMPT: &[&str] = &["/workflow_run/run_attempt", "/workflow_job/run_attempt", "/attempt"];
const MIN_BYTES: u64 = 2 << 10;

/// One thing to do on GitHub.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GithubSpec {
    /// `OWNER/NAME`. Default: the event's.
    pub repository: Option<Name>,
    /// Of the issue or pull request; for `failedLogs`, of the run. Default: the event's.
    #[schemars(with = "Option<TextOrNumber>")]
    pub number: Option<Name>,
    /// Its values ping nobody, close nothing and load no image.
    pub comment: Option<Name>,
    /// Updates the earlier `comment` that has this key.
    pub key: Option<Name>,
    /// A name or a list.
    #[schemars(with = "Option<List<String>>")]
    pub label: Option<Node>,
    /// Labels to take off.
    #[schemars(with = "Option<List<String>>")]
    pub unlabel: Option<Node>,
    /// Closes the issue or the pull request.
    pub close: Option<bool>,
    /// What to fetch for later steps.
    pub get: Option<Fetched>,
    /// The size that `get` cuts to. Default: what the rule's model can read, at most 100 KiB.
    pub max_bytes: Option<ByteSize>,
    /// Any other call of GitHub's REST API.
    pub api: Option<ApiSpec>,
}

/// What `get` gives.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Fetched {
    Diff,
    FailedLogs,
}

/// Any request to the REST API.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApiSpec {
    /// Default GET, or POST with `json`.
    pub method: Option<Name>,
    /// From its first `/`. `{owner}`, `{repo}` and `{number}` are the target's; values are percent-encoded.
    pub path: Name,
    /// The body; each text in it is a template.
    pub json: Option<Node>,
    /// A POST may be made again after a failure or a crash.
    pub repeatable: Option<bool>,
}

/// A compiled `github`.
pub struct GithubTemplate {
    repository: Option<Template>,
    number: Option<Template>,
    operation: Operation,
}

enum Operation {
    Comment(Template, Option<Template>),
    Label(JsonTemplate),
    Unlabel(JsonTemplate),
    Close,
    Get(Fetched, Option<u64>),
    Api { method: Method, path: Template, json: Option<JsonTemplate>, repeatable: bool },
}

impl Compiler<'_> {
    pub(super) fn github(&mut self, spec: GithubSpec, span: &Span) -> Option<GithubTemplate> {
        let max_bytes = spec.max_bytes.map(|size| size.0);
        let fault = if spec.key.is_some() && spec.comment.is_none() {
            Err("`key` stands only beside `comment`")
        } else if max_bytes.is_some() && spec.get.is_none() {
            Err("`maxBytes` stands only beside `get`")
        } else if max_bytes.is_some_and(|size| !(MIN_BYTES..=MAX_RESULT_BYTES as u64).contains(&size)) {
            Err("`maxBytes` is from 2KiB to 1MiB")
        } else {
            Ok(())
        };
        self.problems.keep_at(span, "bad-value", fault);
        let operation = match (spec.comment, spec.label, spec.unlabel, spec.close, spec.get, spec.api) {
            (Some(text), None, None, None, None, None) => {
                Operation::Comment(self.template(&text)?, self.optional_word(&spec.key))
            }
            (None, Some(names), None, None, None, None) => Operation::Label(self.names(&names)),
            (None, None, Some(names), None, None, None) => Operation::Unlabel(self.names(&names)),
            (None, None, None, Some(true), None, None) => Operation::Close,
            (None, None, None, None, Some(what), None) => Operation::Get(what, max_bytes),
            (None, None, None, None, None, Some(api)) => self.github_api(api)?,
            _ => {
                let why = "`github` takes one of `comment`, `label`, `unlabel`, `close: true`, `get` and `api`";
                self.problems.push(Diagnostic::error("bad-value", why).at(span).help("write one action for each"));
                return None;
            }
        };
        let (repository, number) = (self.optional_word(&spec.repository), self.optional_word(&spec.number));
        for (template, written) in repository.iter().zip(&spec.repository).filter(|(it, _)| it.is_fixed()) {
            self.check(repository_of(&template.source).map_err(|fault| fault.to_string()), "bad-value", &written.span);
        }
        let (needs_repository, needs_number) = operation.needs();
        if needs_repository && repository.is_none() || needs_number && number.is_none() {
            self.refuse_if_joined("github", "write its `repository` and `number`", span);
        }
        for pointer in [REPOSITORY, NUMBER, RUN, ATTEMPT].concat().into_iter().filter(|it| *it != "/repository") {
            self.selection.add(&Vec::from_iter(pointer.split('/').skip(1).map(String::from)));
        }
        Some(GithubTemplate { repository, number, operation })
    }

    fn github_api(&mut self, ApiSpec { method, path, json, repeatable }: ApiSpec) -> Option<Operation> {
        let method = method.and_then(|written| self.problems.keep(Method::named(&written, &written.span)));
        let method = method.unwrap_or(if json.is_some() { Method::Post } else { Method::Get });
        let template = self.word(&path)?;
        if !pattern!(r"^/[a-z_-]+(?:[/?]|$)").is_match(&template.shape.fixed_start().to_string()) {
            let problem =
                Diagnostic::error("outside-text", "`path` starts with a fixed `/repos/` or the like, and has no host");
            self.problems.push(problem.at(&path.span).help("write `/repos/{owner}/{repo}/…`"));
        }
        let json = json.map(|written| {
            let json = self.json(&written);
            self.check_graphql(&json, &written.span);
            json
        });
        Some(Operation::Api { method, path: template, json, repeatable: repeatable.unwrap_or(method != Method::Post) })
    }
}

impl Operation {
    /// Whether it has a use for the repository, and for the number.
    fn needs(&self) -> (bool, bool) {
        let Self::Api { path, .. } = self else { return (true, true) };
        let has =
            |name: &str| path.shape.pieces().iter().any(|piece| matches!(piece, Piece::Own(own) if own.contains(name)));
        (has("{owner}") || has("{repo}"), has("{number}"))
    }
}

fn repository_of(written: &str) -> Result<String, Fault> {
    let is_one = pattern!(r"^[[:word:]-]+/[[:word:].-]+$").is_match(written)
        && !written.ends_with("/.")
        && !written.ends_with("/..");
    let refusal =
        || Fault::Refused(format!("`{}` is not a repository, which is written OWNER/NAME", truncate(written, 100)));
    is_one.then(|| written.to_owned()).ok_or_else(refusal)
}

fn found(payload: &Value, places: &[&str]) -> Option<String> {
    let found = places.iter().filter_map(|place| payload.pointer(place)).find(|it| it.is_string() || it.is_number());
    found.map(|value| text(value).into_owned())
}

impl GithubTemplate {
    /// Its repository and its number, as far as it needs them.
    fn subject(&self, renderer: &mut Renderer) -> Result<(Option<String>, Option<u64>), Fault> {
        let (payload, (needs_repository, needs_number)) = (renderer.scope.payload, self.operation.needs());
        let missing = |key: &str| Fault::Refused(format!("the event names no {key}, so `github` needs `{key}`"));
        let (events, written) = (found(payload, REPOSITORY), &self.repository);
        let repository =
            match written.as_ref().map(|it| renderer.whole(it, "`repository`")).transpose()?.or(events.clone()) {
                Some(name) if needs_repository || written.is_some() => Some(repository_of(&name)?),
                None if needs_repository => return Err(missing("repository")),
                // An App needs it to choose its installation.
                other => other.and_then(|name| repository_of(&name).ok()),
            };
        let is_elsewhere =
            events.zip(repository.as_ref()).is_some_and(|(events, own)| !events.eq_ignore_ascii_case(own));
        let number = match &self.number {
            _ if !needs_number => return Ok((repository, None)),
            Some(written) => renderer.whole(written, "`number`")?,
            None if is_elsewhere => {
                return Err(Fault::Refused(
                    "the event's number is of another repository, so `github` needs `number`".into(),
                ));
            }
            None => {
                let places =
                    if matches!(self.operation, Operation::Get(Fetched::FailedLogs, _)) { RUN } else { NUMBER };
                found(payload, places).ok_or_else(|| missing("number"))?
            }
        };
        let refusal = |_| Fault::Refused(format!("`{}` is not a number", truncate(&number, 40)));
        Ok((repository, Some(number.trim_start_matches('#').parse().map_err(refusal)?)))
    }
}

fn labels(names: &JsonTemplate, renderer: &mut Renderer) -> Result<Vec<String>, Fault> {
    let names = renderer.names(names)?;
    // In the URL that removes it, it would name all labels.
    let is_dots = names.iter().any(|name| name == "." || name == "..");
    if is_dots { Err(Fault::Refused("a label cannot be `.` or `..`".into())) } else { Ok(names) }
}

/// With the target filled in, and each value percent-encoded. A whole repository after `/repos/` keeps its `/`.
fn api_path(
    path: &Template,
    (repository, number): &(Option<String>, Option<u64>),
    renderer: &mut Renderer,
) -> Result<Text, Fault> {
    let (owner, name) = repository.as_ref().and_then(|it| it.split_once('/')).unwrap_or_default();
    let mut is_repository = pattern!(r"^/repos/\{\{\s*[@\w.]*\b(?:full_name|repository)\s*\}\}").is_match(&path.source);
    let fill = |piece: &Piece| match piece {
        Piece::Own(own) => {
            let number = number.unwrap_or_default().to_string();
            Ok(Piece::Own(own.replace("{owner}", owner).replace("{repo}", name).replace("{number}", &number)))
        }
        Piece::Value(value) if std::mem::take(&mut is_repository) => repository_of(value).map(Piece::Own),
        other => Ok(other.clone()),
    };
    guard::url::encode_values(renderer.text(path)?.pieces().iter().map(fill).collect::<Result<_, _>>()?)
        .map_err(Fault::Refused)
}

impl JobTemplate for GithubTemplate {
    fn target(&self) -> Target {
        let (verb, writes) = match &self.operation {
            Operation::Comment(..) => ("comment".into(), true),
            Operation::Label(_) => ("label".into(), true),
            Operation::Unlabel(_) => ("unlabel".into(), true),
            Operation::Close => ("close".into(), true),
            Operation::Get(..) => ("read".into(), false),
            Operation::Api { method, path, .. } => {
                (format!("{} {}", method.name(), path.source), *method != Method::Get)
            }
        };
        let repository = self.repository.as_ref().map_or("the event's repository", |written| &written.source);
        Target::Github { operation: format!("{verb} in {repository}"), writes }
    }

    fn job(&self, renderer: &mut Renderer) -> Result<Action, Fault> {
        let target = self.subject(renderer)?;
        let operation = match &self.operation {
            Operation::Comment(text, key) => {
                let text = Some(renderer.text(text)?.trimmed()).filter(|text| !text.is_blank());
                let text = guard::github::inert(text.ok_or_else(|| Fault::Refused("the comment is empty".into()))?);
                GithubOperation::Comment {
                    text,
                    key: key.as_ref().map(|key| renderer.whole(key, "`key`")).transpose()?,
                }
            }
            Operation::Label(names) => GithubOperation::Label(labels(names, renderer)?),
            Operation::Unlabel(names) => GithubOperation::Unlabel(labels(names, renderer)?),
            Operation::Close => GithubOperation::Close,
            &Operation::Get(Fetched::Diff, max_bytes) => GithubOperation::Diff { max_bytes },
            &Operation::Get(Fetched::FailedLogs, max_bytes) => {
                let is_events = found(renderer.scope.payload, RUN) == target.1.map(|run| run.to_string());
                let attempt =
                    found(renderer.scope.payload, ATTEMPT).filter(|_| is_events).and_then(|it| it.parse().ok());
                GithubOperation::FailedLogs { attempt, max_bytes }
            }
            Operation::Api { method, path, json, repeatable } => GithubOperation::Api {
                method: method.name().into(),
                path: api_path(path, &target, renderer)?,
                json: json.as_ref().map(|json| renderer.json_for_github(json)).transpose()?,
                repeatable: *repeatable,
            },
        };
        Ok(Action::Github(GithubCall { repository: target.0, number: target.1, operation }))
    }

    fn outline(&self) -> Option<Outline<'_>> {
        let permission = match self.operation {
            Operation::Get(Fetched::Diff, _) => "Pull requests (read)",
            Operation::Get(Fetched::FailedLogs, _) => "Actions (read)",
            Operation::Api { .. } => "what its `api` request asks for",
            _ => "Issues (write), or on a pull request, Pull requests (write)",
        };
        Some(Outline::Github { permission })
    }
}

//! The `sources` of the rule files: checked, and with their variables and secrets filled in.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};
use indexmap::IndexMap;
use url::Url;

use super::{Env, Github, Inputs};
use crate::diag::{Diagnostic, Problems, Span};
use crate::document::{Period, Spanned, misspelt_variable};
use crate::event::{Secret, Text, is_credential, may_be_credential};
use crate::lang::query::Query;
use crate::lang::script::Library;
use crate::lang::template::{Dialect, Template};
use crate::pattern;
use crate::rule::RuleSet;
use crate::rule::spec::{DeliveriesSpec, ImapSpec, Name, PollSpec, SourceSpec};

const MIN_EVERY: Duration = Duration::from_secs(1);
const DEFAULT_TEXT_BYTES: u64 = 20_000;

/// One source. A reload that leaves it equal leaves it running.
#[derive(Clone, PartialEq)]
pub struct SourceConfig {
    pub name: String,
    /// Its key in the rule file.
    pub kind: &'static str,
    pub every: Duration,
    pub backfill: Option<Duration>,
    /// Or what is not set.
    pub remote: Result<Remote, String>,
    pub secrets: Vec<Secret>,
}

/// What a source fetches from.
#[derive(Clone, PartialEq)]
pub enum Remote {
    Imap(Mailbox),
    Deliveries(Webhook),
    Poll(Address, Selector),
    Feed(Address),
}

/// A mailbox on an IMAP server.
#[derive(Clone, PartialEq)]
pub struct Mailbox {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Secret,
    pub name: String,
    pub tls: Tls,
    pub ca_file: Option<PathBuf>,
    pub max_bytes: usize,
    pub auth_server: Option<String>,
}

/// How a connection is encrypted.
#[derive(Clone, Copy, PartialEq)]
pub enum Tls {
    FromStart,
    StartTls,
    Off,
}

/// A webhook on GitHub.
#[derive(Clone, PartialEq)]
pub struct Webhook {
    pub github: Github,
    /// `repos/OWNER/NAME` or `orgs/NAME`.
    pub owner: String,
    pub id: Option<u64>,
}

/// What to GET.
#[derive(Clone, PartialEq)]
pub struct Address {
    pub url: Url,
    pub headers: HeaderMap,
    /// The URL without the credentials in it, so that a new one does not make it another source.
    pub place: String,
}

/// How a poll finds its items, as written.
#[derive(Clone, PartialEq)]
pub struct Selector {
    pub items: Option<String>,
    pub id: Option<String>,
    pub time: Option<String>,
}

pub fn read(
    declared: &IndexMap<String, Spanned<SourceSpec>>,
    rules: &RuleSet,
    github: &Github,
    env: &Env,
    inputs: &mut Inputs,
    problems: &mut Problems,
) -> BTreeMap<String, SourceConfig> {
    let mut sources = BTreeMap::new();
    for (name, spec) in declared {
        let mut reader = Reader { env, problems, secrets: Vec::new(), span: &spec.span, unset: None };
        let Some(source) = reader.source(name, spec, github, inputs) else { continue };
        if let Err(why) = &source.remote {
            problems.warn_at(&spec.span, "unset-secret", format!("the source `{name}` cannot fetch: {why}"));
        }
        if !rules.names_path(name) {
            let warning =
                Diagnostic::warning("unreachable", format!("no rule names the path `{name}`, so its items do nothing"));
            problems.push(warning.at(&spec.span).help(format!("add a rule with `match: {{ path: {name} }}`")));
        }
        sources.insert(name.clone(), source);
    }
    sources
}

/// One source being read. Its methods give `None` after an error, and after a variable that is not set.
struct Reader<'a> {
    env: &'a Env,
    problems: &'a mut Problems,
    span: &'a Span,
    secrets: Vec<Secret>,
    /// The first thing that is not set.
    unset: Option<String>,
}

impl Reader<'_> {
    fn source(&mut self, name: &str, spec: &SourceSpec, github: &Github, inputs: &mut Inputs) -> Option<SourceConfig> {
        let minutes = |count: u64| Duration::from_secs(60 * count);
        let (kind, usual, every, backfill, remote) = match (&spec.imap, &spec.github_deliveries, &spec.poll, &spec.feed)
        {
            (Some(it), None, None, None) => ("imap", minutes(1), it.every, it.backfill, self.mailbox(it, inputs)),
            (None, Some(it), None, None) => {
                ("githubDeliveries", minutes(5), it.every, it.backfill, self.webhook(it, github))
            }
            (None, None, Some(it), None) => ("poll", minutes(5), it.every, it.backfill, self.poll(it)),
            (None, None, None, Some(it)) => {
                ("feed", minutes(30), it.every, it.backfill, self.address(&it.url, &it.headers).map(Remote::Feed))
            }
            _ => return self.refuse(self.span, "a source has one of `imap`, `githubDeliveries`, `poll` and `feed`"),
        };
        let mut either = |key: &str, inside: Option<Period>, beside: Option<Period>| match (inside, beside) {
            (Some(_), Some(_)) => self.refuse(self.span, &format!("`{key}` is given twice")),
            _ => inside.or(beside).map(|period| period.0),
        };
        let (every, backfill) = (either("every", every, spec.every), either("backfill", backfill, spec.backfill));
        if every.is_some_and(|every| every < MIN_EVERY) {
            return self.refuse(self.span, "`every` is at least 1s");
        }
        let remote = remote.map(Ok).or(self.unset.take().map(Err))?;
        let secrets = std::mem::take(&mut self.secrets);
        Some(SourceConfig { name: name.to_owned(), kind, every: every.unwrap_or(usual), backfill, remote, secrets })
    }

    fn refuse<T>(&mut self, span: &Span, why: &str) -> Option<T> {
        self.problems.error_at(span, "source", why);
        None
    }

    fn if_set<T>(&mut self, value: Result<T, String>) -> Option<T> {
        value.map_err(|why| self.unset.get_or_insert(why)).ok()
    }

    fn filled(&mut self, written: &Name) -> Option<String> {
        self.if_set(self.env.require(&Text::with_references(written))).map(|text| text.trim().to_owned())
    }

    fn optional(&mut self, written: &Option<Name>) -> Option<Option<String>> {
        written.as_ref().map_or(Some(None), |written| self.filled(written).map(Some))
    }

    fn number<T: std::str::FromStr>(&mut self, written: &Option<Name>, key: &str) -> Option<Option<T>> {
        let Some(written) = written else { return Some(None) };
        let number = self.filled(written)?.parse().ok();
        number.or_else(|| self.refuse(&written.span, &format!("this is not a number that `{key}` can be"))).map(Some)
    }

    fn mailbox(&mut self, spec: &ImapSpec, inputs: &mut Inputs) -> Option<Remote> {
        let host = self.filled(&spec.host)?.trim_matches(['[', ']']).to_lowercase();
        if host.parse::<IpAddr>().is_err() && !pattern!(r"^[a-z0-9_.-]+$").is_match(&host) {
            return self.refuse(&spec.host.span, "`host` is a name such as imap.gmail.com; its port goes under `port`");
        }
        let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let tls = match (self.optional(&spec.tls)?.map(|word| word.to_lowercase()).as_deref(), &spec.tls) {
            (Some("true"), _) | (_, None) => Tls::FromStart,
            (Some("starttls"), _) => Tls::StartTls,
            (Some("false"), _) if is_loopback => Tls::Off,
            (Some("false"), Some(written)) => {
                return self.refuse(
                    &written.span,
                    "`tls: false` would send the password in the clear, so it is only for loopback",
                );
            }
            (_, Some(written)) => return self.refuse(&written.span, "`tls` is `true`, `starttls` or `false`"),
        };
        let port = self.number(&spec.port, "port")?.unwrap_or(if tls == Tls::FromStart { 993 } else { 143 });
        let (user, name) = (self.filled(&spec.user)?, self.optional(&spec.mailbox)?.unwrap_or("INBOX".into()));
        let ca_file = self.optional(&spec.ca_file)?.map(|file| self.span.locate(&file));
        let auth_server = self.optional(&spec.auth_server)?;
        let password = self.if_set(self.env.first_secret(&spec.password.0, inputs))?;
        self.secrets.push(password.clone());
        let max_bytes = spec.max_bytes.map_or(DEFAULT_TEXT_BYTES, |size| size.0) as usize;
        Some(Remote::Imap(Mailbox { host, port, user, password, name, tls, ca_file, max_bytes, auth_server }))
    }

    fn webhook(&mut self, spec: &DeliveriesSpec, github: &Github) -> Option<Remote> {
        let (written, owner) = match (&spec.repository, &spec.organization) {
            (Some(name), None) => (name, format!("repos/{}", self.filled(name)?)),
            (None, Some(name)) => (name, format!("orgs/{}", self.filled(name)?)),
            _ => return self.refuse(self.span, "`githubDeliveries` takes either `repository` or `organization`"),
        };
        if !pattern!(r"^(repos/[[:word:]-]+/[[:word:].-]+|orgs/[[:word:]-]+)$").is_match(&owner) {
            return self.refuse(&written.span, "a repository is written `OWNER/NAME`, and an organization `NAME`");
        }
        let id = self.number(&spec.hook, "hook")?;
        self.if_set(github.credential.clone())?;
        Some(Remote::Deliveries(Webhook { github: github.clone(), owner, id }))
    }

    fn poll(&mut self, spec: &PollSpec) -> Option<Remote> {
        if let Some(items) = &spec.items {
            self.problems.keep_at(&items.span, "bad-path", Query::parse(items));
        }
        for written in spec.id.iter().chain(&spec.time) {
            let template = Template::compile(written, &written.span, Dialect::Rule, &Library::default(), self.problems);
            if template.is_some_and(|template| template.is_fixed()) {
                self.refuse::<()>(
                    &written.span,
                    "this is the same for every item: write a template, such as \"{{id}}\"",
                );
            }
        }
        let [items, id, time] = [&spec.items, &spec.id, &spec.time].map(|it| it.as_ref().map(|it| it.value.clone()));
        Some(Remote::Poll(self.address(&spec.url, &spec.headers)?, Selector { items, id, time }))
    }

    fn address(&mut self, written: &Name, given: &Option<IndexMap<String, Name>>) -> Option<Address> {
        let is_secret = |name: &str| is_credential(&name.to_lowercase()) || may_be_credential(&name.to_lowercase());
        for text in given.iter().flat_map(IndexMap::values).chain([written]) {
            self.problems.extend(misspelt_variable(text, &text.span));
            let values = Vec::from_iter(Text::with_references(text).references().filter_map(|name| self.env.get(name)));
            let is_credential = |value: &Secret| self.env.credentials().contains(value);
            self.secrets.extend(values.iter().filter_map(|value| Secret::new(value)).filter(is_credential));
        }
        let url = Url::parse(&self.filled(written)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.or_else(|| self.refuse(&written.span, "`url` must start with https:// or http://"))?;
        let (secret, plain): (Vec<_>, Vec<_>) = url.query_pairs().partition(|(name, _)| is_secret(name));
        self.secrets.extend(secret.iter().map(|(_, value)| &**value).chain(url.password()).filter_map(Secret::new));
        let login = url.password().map(|password| format!("{}:{password}", url.username()));
        let basic =
            login.map(|login| BASE64_STANDARD.encode(Vec::from_iter(percent_encoding::percent_decode_str(&login))));
        self.secrets.extend(basic.as_deref().and_then(Secret::new));
        let place = format!("{}{} {plain:?}", url.origin().ascii_serialization(), url.path());
        let place = self.secrets.iter().fold(place, |place, secret| place.replace(secret.expose(), ""));
        let mut headers = HeaderMap::new();
        for (name, written) in given.iter().flatten() {
            let value = self.filled(written)?;
            self.secrets.extend(value.rsplit(' ').next().filter(|_| is_secret(name)).and_then(Secret::new));
            let header = name.parse::<HeaderName>().ok().zip(HeaderValue::try_from(value).ok());
            let (name, value) =
                header.or_else(|| self.refuse(&written.span, &format!("`{name}` is not a valid header")))?;
            headers.insert(name, value);
        }
        Some(Address { url, headers, place })
    }
}

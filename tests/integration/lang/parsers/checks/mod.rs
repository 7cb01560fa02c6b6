//! What must hold of our own parsers on any input. The fuzzer in `.ci/fuzz/` and the tests beside this file share it.

mod guards;
mod scripts;
mod sources;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use openclaw::agent::fence;
use openclaw::config::hooks::front_matter;
use openclaw::diag::{Problems, Severity, SourceFile, Span};
use openclaw::document;
use openclaw::event::{Event, Piece, Request, Secret};
use openclaw::inbound::{Head, Routes, Verifier};
use openclaw::lang::clock::Clock;
use openclaw::lang::pattern::Pattern;
use openclaw::lang::query::Query;
use openclaw::lang::script::Library;
use openclaw::lang::template::{Dialect, Template};
use openclaw::lang::{FieldPath, Scope};
use openclaw::rule::compile::{RuleSource, Sources, compile};
use openclaw::rule::{Policy, RuleSet};
use serde_json::json;

pub const ALL: [fn(&str); 24] = [
    path,
    template,
    hook_head,
    signature,
    fenced,
    shell,
    body,
    markdown,
    mail_header,
    rule_file,
    scripts::rhai,
    scripts::json,
    scripts::javascript,
    rules,
    pattern,
    settings,
    guards::content,
    guards::prose,
    guards::url,
    guards::command,
    sources::mail,
    sources::feed,
    sources::answers,
    sources::link,
];
const MARKER: &str = "EXTERNAL_UNTRUSTED_CONTENT";
const FROM_OUTSIDE: &str = "\u{f8ff}{{a}}${HOME}";

/// What it prints reads back as the same path.
pub fn path(text: &str) {
    if let Ok(path) = FieldPath::parse(text) {
        path.get(&json!({ "a": [{ "b": "c" }] }));
        assert_eq!(FieldPath::parse(&path.to_string()).as_ref(), Ok(&path));
    }
}

/// What loads also compiles, and nothing of a payload is taken for the operator's own text.
pub fn template(text: &str) {
    static LIBRARY: LazyLock<Library> = LazyLock::new(Library::default);
    let payload = json!({ "a": FROM_OUTSIDE, "b": [FROM_OUTSIDE, { "a": FROM_OUTSIDE }], "c": { "d": 1.5 } });
    let event = Event::webhook(Request::default(), jiff::Timestamp::UNIX_EPOCH, payload.into());
    let (span, zone) = (Span::new(&SourceFile::embedded("rule.yaml", text), 0..0), jiff::tz::TimeZone::UTC);
    for dialect in [Dialect::Rule, Dialect::Mapping] {
        let Some(template) = Template::compile(text, &span, dialect, &LIBRARY, &mut Problems::default()) else {
            continue;
        };
        template.compiled().unwrap();
        let Ok(rendered) = template.render(&Scope::new(&event, event.payload.tree(), &zone), &LIBRARY) else {
            continue;
        };
        let is_leak = |piece: &Piece| matches!(piece, Piece::Own(own) if own.contains('\u{f8ff}'));
        assert!(text.contains('\u{f8ff}') || !rendered.text.pieces().iter().any(is_leak));
    }
}

/// The same with Windows' line ends.
pub fn hook_head(text: &str) {
    let keys = |text: &str| front_matter::parse(text).map(|fields| Vec::from_iter(fields.keys().cloned())).ok();
    let plain = format!("---\n{}\n---\n", text.replace('\r', ""));
    assert_eq!(keys(&plain), keys(&plain.replace('\n', "\r\n")));
}

/// Without the secret, no header gets a request in. A `|` parts the credential from the time.
pub fn signature(text: &str) {
    const SCHEMES: [&str; 13] = [
        "token", "github", "gitlab", "gitea", "stripe", "slack", "svix", "shopify", "linear", "sentry", "grafana",
        "whatsapp", "pubsub",
    ];
    static SET_UP: LazyLock<(Routes, RuleSet)> = LazyLock::new(|| {
        let endpoint = |scheme: &str| {
            let node = document::parse(
                &SourceFile::embedded("verify.yaml", format!("scheme: {scheme}")),
                &mut Problems::default(),
            );
            let spec = document::read(&node.unwrap(), &mut Problems::default()).unwrap();
            let secrets = || Ok(Vec::from_iter(Secret::new("whsec_9Qk2Zr7VbX1mT4sLw8Hc3NpA6dYe5UjG")));
            let verifier = Verifier::new(&spec, secrets(), secrets()).ok();
            (
                scheme.to_owned(),
                openclaw::inbound::Endpoint {
                    has_mail: false,
                    methods: vec![openclaw::rule::spec::Method::Post],
                    verifier,
                    max_body_bytes: None,
                    borrows_hook_token: false,
                },
            )
        };
        let routes = Routes {
            base: "hooks".into(),
            hook_token: None,
            max_body_bytes: None,
            endpoints: SCHEMES.map(endpoint).into(),
        };
        (routes, compile(&Sources::default(), policy(), &|_| None, &mut Problems::default()).rules)
    });
    let (credential, time) = text.split_once('|').unwrap_or((text, "0"));
    let (Ok(credential), Ok(time)) = (credential.parse::<http::HeaderValue>(), time.parse::<http::HeaderValue>())
    else {
        return;
    };
    let (routes, rules) = &*SET_UP;
    for scheme in SCHEMES {
        let own = routes.endpoints[scheme]
            .verifier
            .as_ref()
            .unwrap()
            .credential_headers()
            .chain(["authorization", "webhook-id"])
            .map(|name| (name, &credential));
        let all = own.chain(["webhook-timestamp", "x-slack-request-timestamp"].map(|name| (name, &time)));
        let headers = all.map(|(name, value)| (name.parse().unwrap(), value.clone())).collect();
        let (head, now) =
            (Head { method: "POST", path: scheme, query: text, headers: &headers }, jiff::Timestamp::UNIX_EPOCH);
        let route = routes.route(&head, rules);
        assert!(
            route.check_head(&head, now).and_then(|()| route.open(&head, "{}".into(), Some(now))).is_err(),
            "{scheme}"
        );
    }
}

/// Only our own two markers are left.
pub fn fenced(text: &str) {
    assert_eq!(fence::enclose(text).to_ascii_uppercase().matches(MARKER).count(), 2);
}

/// What is quoted whole is data.
pub fn shell(text: &str) {
    let line = openclaw::lang::shell::of_field(&text.into()).unwrap();
    line.commands
        .iter()
        .for_each(|command| drop((command.operands(), command.has_flag("--force"), command.to_string())));
    let quoted = openclaw::lang::shell::of_field(&format!("echo '{}'", text.replace(['\'', '\0'], "")).into()).unwrap();
    assert!(quoted.unclear.is_some() || quoted.commands.iter().all(|command| command.program == "echo"));
}

/// What is accepted can be read back from the store.
pub fn body(text: &str) {
    use openclaw::inbound::body::{ContentType, FORM_TYPE, decode};
    for label in
        ["", "application/json", "application/x-ndjson", "text/xml", FORM_TYPE, "multipart/form-data; boundary=b"]
    {
        if let Ok(payload) = decode(text.to_owned().into(), ContentType(label), None) {
            assert_eq!(openclaw::event::Payload::parse_later(payload.bytes()).unwrap().tree(), payload.tree());
        }
    }
}

/// Each service can put a model's text into parts.
pub fn markdown(text: &str) {
    use openclaw::channel::{Message, Service, discord::Discord, slack::Slack, telegram::Telegram};
    let services: [&dyn Service; 3] = [&Discord::default(), &Slack::default(), &Telegram::default()];
    let text = openclaw::event::Text::outside(text);
    for message in [Message::of_markdown(text.clone()), Message::plain(text)] {
        assert!(
            services.iter().flat_map(|service| service.parts(&message)).all(|part| part.text.chars().count() <= 40_000)
        );
    }
}

/// An address has no room for a display name.
pub fn mail_header(text: &str) {
    assert!(openclaw::inbound::mail::bare_address(text).is_none_or(|address| !address.contains(['<', '>', '\n'])));
}

/// Every problem can be shown.
pub fn rule_file(text: &str) {
    for name in ["rules.yaml", "rules.json5"] {
        let mut problems = Problems::default();
        document::parse(&SourceFile::embedded(name, text), &mut problems);
        assert!(problems.all().iter().all(|problem| !problem.one_line().is_empty()));
    }
}

/// Rules that load can take an event.
pub fn rules(text: &str) {
    let file = RuleSource { file: SourceFile::embedded("rules.yaml", text), with: Vec::new() };
    let mut problems = Problems::default();
    let rules = compile(&Sources { files: vec![file], ..Sources::default() }, policy(), &|_| None, &mut problems).rules;
    assert!(problems.all().iter().all(|problem| !problem.one_line().is_empty()));
    if !problems.has(Severity::Error) {
        let payload = json!({ "a": FROM_OUTSIDE, "b": [1, { "a": "é" }], "c": { "d": 1.5 } });
        let request = Request { path: "a".into(), ..Request::default() };
        rules.evaluate(&Event::webhook(request, jiff::Timestamp::UNIX_EPOCH, payload.into()));
    }
}

/// What loads also compiles, and the index never skips a match. A line break parts the pattern from a text.
pub fn pattern(text: &str) {
    let (written, subject) = text.split_once('\n').unwrap_or((text, text));
    for pattern in [Pattern::regex(written), Pattern::glob(written, false), Pattern::glob(written, true)] {
        let Ok(pattern) = pattern else { continue };
        if pattern.compiled().unwrap().is_match(subject) {
            let is_held = |needle: &Vec<u8>| (0..=subject.len()).any(|at| subject.as_bytes()[at..].starts_with(needle));
            assert!(pattern.needles().iter().all(|needles| needles.iter().any(is_held)));
        }
    }
}

/// A schedule only looks ahead. Moments, queries and `.env` files are read without a panic.
pub fn settings(text: &str) {
    let (zone, now) = (jiff::tz::TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap(), jiff::Timestamp::UNIX_EPOCH);
    for clock in [Clock::parse, Clock::parse_time, Clock::parse_hours].iter().flat_map(|parse| parse(text, &zone)) {
        assert!(clock.next_after(now).is_none_or(|next| next > now) && clock.opening(now) >= now);
    }
    let _ = openclaw::lang::clock::moment(text);
    let _ = Query::parse(text).map(|query| query.select(&json!({ "a": [{ "b": 1 }, "c"] })).map(|found| found.len()));
    openclaw::config::dotenv::parse(&SourceFile::embedded(".env", text), &mut Problems::default());
}

pub fn policy() -> Policy {
    Policy {
        agents: vec!["main".into()],
        default_agent: "main".into(),
        allowed_agents: None,
        default_session_key: None,
        allow_request_session_key: false,
        session_prefixes: Vec::new(),
        agent_models: BTreeMap::new(),
        priced_models: Vec::new(),
        channels: BTreeMap::from([(
            "console".into(),
            openclaw::rule::ChannelInfo {
                service: std::sync::Arc::new(openclaw::channel::console::Console {}),
                default_recipient: None,
                is_unconfigured: false,
                is_ours_alone: true,
            },
        )]),
        mcp_servers: BTreeMap::new(),
        has_upstream: false,
        timezone: jiff::tz::TimeZone::UTC,
        base_path: "hooks".into(),
    }
}

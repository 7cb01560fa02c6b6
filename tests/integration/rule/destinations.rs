//! A seeded property test: generated text goes through every destination, and another parser reads it back as text.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use regex::Regex;
use yaml_rust2::YamlLoader;

use crate::support::*;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "a", "Z", "7", " ", "é", "事", "🔥", "\n", "\r\n", "\r", "\t", "\u{85}", "\u{2028}", "\u{1b}[2J", "\u{7f}", "\"", "'", "\\", "`",
    ",", ";", ": ", "=", "=1+1", "+", "-", "--x", "@all", "#", "&", "&amp;", "%", "%2e", "?", "/", "..", "<", ">", "<b>", "</p>",
    "]]>", "<!--", "<!here>", "{", "}", "[", "]", "\", \"b\": \"", "{{b}}", "${HOME}", "$(id)", "*", "_", "~", "|", "\n---\n",
];
const CASES: usize = 24;

/// Mixtures of the pieces, and all of them at once. Each text ends in a letter, as some destinations trim.
fn texts() -> Vec<String> {
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(18789), ..Config::default() });
    let strategy = prop::collection::vec(select(PIECES), 1..12);
    let mixtures = (0..CASES).map(|_| strategy.new_tree(&mut runner).unwrap().current().concat());
    let fixed = [PIECES.concat(), "=1+1,".into(), " @SUM(A1)".into(), "\"".into()];
    mixtures.chain(fixed).map(|text| text + "x").collect()
}

/// Posts each text, with its position as `n`, to a rule with these actions.
fn deliver(gateway: Gateway, actions: &str) -> (Gateway, Vec<String>) {
    let actions: String = actions.trim().lines().map(|action| format!("      - {}\n", action.trim())).collect();
    let gateway = gateway.rules(&format!("rules:\n  - match: {{ path: in }}\n    actions:\n{actions}")).start();
    let sent = Answer::json(200, json!({ "ok": true, "id": "1", "messages": [{ "id": "1" }] }));
    gateway.mock.sink.always(sent.clone());
    // The mock takes WhatsApp's path for a model's.
    gateway.mock.model.always(sent);
    let texts = texts();
    for (n, text) in texts.iter().enumerate() {
        gateway.accept("in", json!({ "n": n, "v": text }));
    }
    gateway.settle();
    (gateway, texts)
}

fn assert_json(document: &str, text: &str) {
    assert_eq!(serde_json::from_str::<Value>(document).unwrap(), json!({ "a": text, "b": "end" }));
}

fn assert_yaml(document: &str, text: &str) {
    let [map] = YamlLoader::load_from_str(document).unwrap().try_into().unwrap();
    assert_eq!((map["a"].as_str(), map["b"].as_str(), map.as_hash().unwrap().len()), (Some(text), Some(text), 2));
}

fn assert_markup(document: &str, text: &str) {
    let (tree, text) = (roxmltree::Document::parse(document).unwrap(), text.replace('\u{1b}', "\u{fffd}"));
    let element = tree.root_element();
    assert_eq!((element.attribute("title"), element.text()), (Some(&*text), Some(&*text)));
    assert_eq!((element.attributes().len(), element.children().count()), (1, 1));
}

fn assert_rows(document: &str, delimiter: u8, texts: &[String]) {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).delimiter(delimiter).from_reader(document.as_bytes());
    let rows: Vec<Vec<String>> = reader.deserialize().map(Result::unwrap).collect();
    let row = |text: &String| {
        let mark = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
        vec![format!("{mark}{text}"), "end".to_owned()]
    };
    assert_eq!(rows, texts.iter().map(row).collect::<Vec<_>>());
}

#[test]
fn text_stays_text_in_each_type_of_file() {
    let (gateway, texts) = deliver(
        Gateway::new(),
        r#"
        append: { file: all.log, text: '{{v}} end' }
        append: { file: built.jsonl, json: { a: '{{v}}', b: end } }
        append: { file: written.jsonl, text: '{"a": "{{v}}", "b": "end"}' }
        append: { file: built.csv, csv: ['{{v}}', end] }
        append: { file: written.csv, text: '{{v}},end' }
        append: { file: quoted.csv, text: '"{{v}}";end' }
        append: { file: built.tsv, csv: ['{{v}}', end] }
        append: { file: all.html, text: '<p title="{{v}}">{{v}}</p>' }
        write: { file: '{{n}}.txt', text: '{{v}}' }
        write: { file: '{{n}}.xml', text: "<p title='{{v}}'><![CDATA[{{v}}]]></p>" }
        write: { file: '{{n}}.yaml', text: "a: {{v}}\nb: \"{{v}}\"" }
        write: { file: '{{n}}.toml', text: "a = {{v}}\nb = \"{{v}}\"" }
        write: { file: '{{n}}.md', text: "---\na: {{v}}\nb: \"{{v}}\"\n---\nend" }"#,
    );
    let read = |name: &str| gateway.read(&format!("workspace/{name}"));
    let each_line = |name: &str, check: fn(&str, &str)| {
        assert_eq!(read(name).lines().count(), texts.len(), "{name}");
        for (line, text) in read(name).lines().zip(&texts) {
            check(line, text);
        }
    };
    each_line("all.log", |line, _| {
        assert!(line.ends_with("x end") && !line.contains(['\r', '\u{1b}', '\u{85}', '\u{2028}']), "{line:?}");
    });
    each_line("built.jsonl", assert_json);
    each_line("written.jsonl", assert_json);
    each_line("all.html", assert_markup);
    for (name, delimiter) in [("built.csv", b','), ("written.csv", b','), ("quoted.csv", b';'), ("built.tsv", b'\t')] {
        assert_rows(&read(name), delimiter, &texts);
    }
    for (n, text) in texts.iter().enumerate() {
        assert_eq!(read(&format!("{n}.txt")), *text);
        assert_markup(&read(&format!("{n}.xml")), text);
        assert_yaml(&read(&format!("{n}.yaml")), text);
        assert_yaml(read(&format!("{n}.md")).strip_suffix("---\nend").unwrap(), text);
        assert_eq!(toml::from_str::<Value>(&read(&format!("{n}.toml"))).unwrap(), json!({ "a": text, "b": text }));
    }
}

#[test]
fn text_stays_text_in_each_type_of_body_and_in_a_url() {
    let (gateway, texts) = deliver(
        Gateway::new(),
        r#"
        http: { url: '<mock>/built/{{n}}', json: { a: '{{v}}', b: end }, headers: { x-note: '{{v}}' } }
        http: { url: '<mock>/untyped/{{n}}', body: '{"a": "{{v}}", "b": "end"}' }
        http: { url: '<mock>/xml/{{n}}', body: '<p title="{{v}}">{{v}}</p>', headers: { content-type: application/soap+xml } }
        http: { url: '<mock>/csv/{{n}}', body: '{{v}},end', headers: { Content-Type: 'text/csv; charset=utf-8' } }
        http: { url: '<mock>/yaml/{{n}}', body: "a: {{v}}\nb: {{v}}", headers: { content-type: application/yaml } }
        http: { url: '<mock>/form/{{n}}', body: 'a={{v}}', headers: { content-type: application/x-www-form-urlencoded } }
        http: { url: '<mock>/url/{{n}}/{{replace v "." ""}}?a={{v}}', body: '{{v}}' }
        respond: { body: '{"a": "{{v}}", "b": "end"}' }"#,
    );
    let calls = gateway.mock.sink.calls();
    for (n, text) in texts.iter().enumerate() {
        let call = |kind: &str| {
            calls.iter().find(|call| call.target.split('/').skip(1).take(2).eq([kind, &n.to_string()])).unwrap()
        };
        assert_json(&call("built").body, text);
        assert_eq!(call("built").headers["x-note"].as_bytes(), text.replace(char::is_control, " ").trim().as_bytes());
        assert_json(&call("untyped").body, text);
        assert_markup(&call("xml").body, text);
        assert_rows(&call("csv").body, b',', std::slice::from_ref(text));
        assert_yaml(&call("yaml").body, text);
        assert_eq!(Vec::from_iter(form_urlencoded::parse(call("form").body.as_bytes())), [("a".into(), text.into())]);
        let url = url::Url::parse(&format!("http://localhost{}", call("url").target)).unwrap();
        let steps =
            url.path_segments().unwrap().map(|step| percent_encoding::percent_decode_str(step).decode_utf8().unwrap());
        assert_eq!(Vec::from_iter(steps), ["url", &n.to_string(), &text.replace('.', "")]);
        assert_eq!(Vec::from_iter(url.query_pairs()), [("a".into(), text.into())]);
        assert_eq!(call("url").body, *text);
    }
    for (n, text) in texts.iter().enumerate() {
        assert_json(&gateway.accept("in", json!({ "n": n, "v": text })).text, text);
    }
}

#[test]
fn text_stays_text_in_a_programs_arguments_variables_and_input() {
    let script = r#"{ printf '%s\0' "$@" "$V"; cat; } > "$1""#;
    let (gateway, texts) = deliver(
        Gateway::new().file("workspace/keep.sh", script),
        r#"exec: { command: [sh, keep.sh, '{{n}}', '--a={{v}}', '{"a": "{{v}}", "b": "end"}', --, '{{v}}'], env: { V: '{{v}}' }, stdin: '{{v}}' }"#,
    );
    for (n, text) in texts.iter().enumerate() {
        let kept = gateway.read(&format!("workspace/{n}"));
        let mut words: Vec<_> = kept.split('\0').collect();
        assert_json(words.remove(2), text);
        assert_eq!(words, [&n.to_string(), &format!("--a={text}"), "--", text, text, text]);
    }
}

#[test]
fn text_stays_text_on_each_channel() {
    let channels = "
        channels:
          slack: { type: slack, botToken: '${KEY}', apiRoot: '<mock>/slack', to: C1 }
          discord: { type: discord, webhookUrl: '<mock>/discord/${KEY}' }
          whatsapp: { type: whatsapp, accessToken: '${KEY}', phoneNumberId: 1, apiRoot: '<mock>/whatsapp', to: '+15550100' }
          ntfy: { type: ntfy, apiRoot: '<mock>/ntfy', to: alerts }";
    let (gateway, texts) = deliver(
        Gateway::new().env("KEY", "channel-key-7c1e").file("rules/channels.yaml", channels),
        "
        send: { channel: telegram, to: 7, text: 'Said: {{v}}' }
        send: { channel: slack, text: 'Said: {{v}}' }
        send: { channel: discord, text: 'Said: {{v}}' }
        send: { channel: whatsapp, text: 'Said: {{v}}' }
        send: { channel: ntfy, text: 'Said: {{v}}' }
        send: { channel: console, text: 'Said: {{v}}' }",
    );
    let calls = [gateway.mock.sink.calls(), gateway.mock.model.calls()].concat();
    let sent =
        |service: &str, n: usize| &calls.iter().filter(|call| call.target.starts_with(service)).nth(n).unwrap().json;
    let (escape, leading_mark) = (Regex::new(r"(?s)\\(.)").unwrap(), Regex::new(r"\s[*_~`]").unwrap());
    for (n, text) in texts.iter().enumerate() {
        let text = format!("Said: {text}");
        assert_holds(&gateway.mock.telegram.calls()[n].json, json!({ "text": text, "parse_mode": null }));
        assert_holds(sent("/ntfy", n), json!({ "message": text, "markdown": null }));

        let slack = sent("/slack", n)["text"].as_str().unwrap();
        assert!(!slack.contains(['<', '>']) && sent("/slack", n)["mrkdwn"] == false, "{slack:?}");
        assert_eq!(html_escape::decode_html_entities(slack), text);

        let discord = sent("/discord", n)["content"].as_str().unwrap();
        assert!(
            !escape.replace_all(discord, "").contains(['*', '_', '~', '|', '`', '<', '>', '[', '#']),
            "{discord:?}"
        );
        assert_eq!(escape.replace_all(discord, "$1"), text);
        assert_eq!(sent("/discord", n)["allowed_mentions"], json!({ "parse": [] }));

        let whatsapp = sent("/whatsapp", n)["text"]["body"].as_str().unwrap();
        assert!(!leading_mark.is_match(whatsapp), "{whatsapp:?}");
        assert_eq!(whatsapp.replace('\u{200b}', ""), text);
    }
    assert_eq!(gateway.console().matches("Said: ").count(), texts.len());
    assert_lacks(&gateway.console(), &["\u{1b}", "\r", "\u{7f}", "\u{85}"]);
}

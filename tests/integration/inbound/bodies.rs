//! Bodies that are not JSON, through the gateway and through each way of trying them.

use std::io::Read;

use flate2::Compression;
use flate2::bufread::GzEncoder;

use crate::support::*;

const ECHO: &str = "endpoints: { in: { methods: [POST, put] } }
rules: [{ id: it, match: { path: in, method: PUT }, actions: [respond: { json: '{{payload}}' }] }]";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    GzEncoder::new(bytes, Compression::fast()).read_to_end(&mut packed).unwrap();
    packed
}

fn put(label: &str, body: impl Into<Vec<u8>>) -> Request {
    Request::new("PUT", "/hooks/in", "").bytes(body).header("content-type", label).bearer(TOKEN)
}

#[test]
fn the_gateway_a_dry_run_a_send_a_saved_test_and_the_playground_agree() {
    let multipart = "--b\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n1\r\n--b\r\nContent-Disposition: form-data; \
        name=\"f\"; filename=\"x.png\"\r\nContent-Type: image/png\r\n\r\nPNG\r\n--b--\r\n";
    let file = json!({ "name": "x.png", "type": "image/png", "size": 3 });
    let cases: [(&str, &str, Vec<u8>, Value); _] = [
        ("application/x-www-form-urlencoded", "identity", "Backup failed".into(), json!({ "text": "Backup failed" })),
        ("text/plain; charset=latin1", "identity", b"caf\xE9".into(), json!({ "text": "café" })),
        ("text/xml", "identity", "<a n='1'><b>x</b></a>".into(), json!({ "a": { "n": "1", "b": "x" } })),
        ("multipart/form-data; boundary=b", "identity", multipart.into(), json!({ "a": "1", "f": file })),
        ("application/x-ndjson", "gzip", gzip(b"{\"a\":1}\n{\"a\":2}\n"), json!([{ "a": 1 }, { "a": 2 }])),
    ];
    let gateway = Gateway::new().rules(ECHO).start();
    for (label, coding, body, wanted) in cases {
        assert_eq!(gateway.send(&put(label, body.clone()).header("content-encoding", coding)).json(), wanted);
        std::fs::write(gateway.home().join("body"), &body).unwrap();
        let headers = [format!("content-type: {label}"), format!("content-encoding: {coding}")];
        let flags = ["-X", "PUT", "-H", &headers[0], "-H", &headers[1], "--payload", "body", "--json"];
        let run = |command: &[&str]| gateway.cli(&[command, &flags].concat()).assert_code(0).json();
        assert_eq!(run(&["webhooks", "send", "in"])["body"], wanted, "{label}");
        assert_eq!(run(&["rules", "test", "--path", "in"])["inline"][0]["json"], wanted, "{label}");

        let test = gateway.cli(&["events", "show", &gateway.event_id(&[]), "--as-test"]).assert_code(0).stdout;
        let expected = format!("\"actions\":[{{\"respond\":{{\"json\":{wanted}}}}}],\"rules\"");
        gateway.write("saved.yaml", &format!("{ECHO}\n{}", test.replace("\"rules\"", &expected)));
        crate::docs::assert_tests_pass(&gateway, &gateway.path("saved.yaml"));

        let Ok(text) = String::from_utf8(body) else { continue };
        let trial = json!({ "rules": ECHO, "path": "in", "method": "PUT", "headers": { "content-type": label }, "payload": text });
        let answer = gateway.send(&Request::post("/api/playground", trial).bearer(ADMIN_TOKEN)).json();
        assert_eq!(answer["report"]["inline"][0]["json"], wanted, "{answer}");
    }
}

#[test]
fn openclaws_own_paths_take_only_what_openclaw_does() {
    let mapping =
        json!({ "hooks": { "mappings": [{ "match": { "path": "mapped" }, "action": "wake", "textTemplate": "x" }] } });
    let gateway = Gateway::new().config(mapping).start();
    for path in ["agent", "wake", "mapped"] {
        let request = Request::post(&format!("/hooks/{path}"), "Backup failed").header("content-type", "text/plain");
        assert_has(&gateway.send(&request.bearer(TOKEN)).assert_status(400).text, &["not JSON"]);
        gateway.send(&Request::new("HEAD", &format!("/hooks/{path}"), "").bearer(TOKEN)).assert_status(405);
    }
}

#[test]
fn bombs_are_refused_under_a_cap_on_memory() {
    let gateway = Gateway::new().rules(ECHO).limits("-d 700000").start();
    let gigabytes = gzip(&[b' '; 1 << 20]).repeat(800);
    let entities = r#"<!DOCTYPE a [<!ENTITY a "aaaaaaaaaa"><!ENTITY b "&a;&a;&a;&a;&a;&a;">]><a>&b;</a>"#;
    for (request, status, cause) in [
        (put("text/plain", gigabytes.clone()).header("content-encoding", "gzip"), 413, "decompressed"),
        (put("text/plain", gzip(&gigabytes)).header("content-encoding", "gzip, gzip"), 413, "decompressed"),
        (put("text/xml", entities), 400, "entities"),
        (put("text/xml", "<a>".repeat(1_000_000)), 400, "deep"),
    ] {
        assert_has(&gateway.send(&request).assert_status(status).text, &[cause]);
    }
    assert_eq!(gateway.events(&["--outcome", "refused"]).len(), 4);
    gateway.send(&put("text/plain", "still here")).assert_status(200);
}

#[test]
fn each_item_of_a_bare_list_is_taken_also_by_a_batch_a_flow_and_a_later_rule() {
    let gateway = Gateway::new().rules(&format!(
        "rules:
  - {{ id: a, match: {{ path: in, payload: {{ '[0].kind': a }} }}, forEach: $, batch: {{ max: 2, window: 1h }}, actions: [{}] }}
  - {{ id: b, match: {{ path: in }}, forEach: $, when: 'payload[0].kind == \"b\"', steps: [wait: 10ms, {}] }}",
        tell("{{#each @batch}}{{[0].n}}{{/each}}"),
        tell("{{payload[0].n}} of {{payload.length}}"),
    ));
    let gateway = gateway.start();
    gateway.accept("in", json!([{ "kind": "a", "n": 1 }, { "kind": "b", "n": 2 }, { "kind": "a", "n": 3 }]));
    gateway.mock.telegram.wait_for(2);
    assert_eq!(sorted(gateway.mock.telegram.texts()), ["13", "2 of 1"]);
}

#[test]
fn an_element_that_came_once_is_a_list_of_one() {
    let rules = format!(
        "rules: [{{ match: {{ path: in, payload: {{ 'a.b[0].n': {{ gt: 0 }} }} }}, forEach: a.b, actions: [{}] }}]",
        tell("{{a.b[0].n}}")
    );
    let gateway = Gateway::new().rules(&rules).start();
    for xml in ["<a><b n='1'/></a>", "<a><b n='2'/><b n='0'/><b n='3'/></a>"] {
        gateway
            .send(&Request::post("/hooks/in", xml).header("content-type", "text/xml").bearer(TOKEN))
            .assert_status(200);
    }
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["1", "2", "3"]);
}

#[test]
fn a_forms_fields_can_be_listed() {
    let gateway = Gateway::new().action(&tell("{{#each payload}}{{@key}}={{this}};{{/each}}")).start();
    let form = Request::post("/hooks/in", "a=1&b=x").header("content-type", "application/x-www-form-urlencoded");
    gateway.send(&form.bearer(TOKEN)).assert_status(200);
    assert_eq!(gateway.mock.telegram.first().text(), "a=1;b=x;");
}

#[test]
fn an_element_that_came_once_is_a_list_of_one_inside_blocks_and_batches() {
    let text = "{{#each @batch}}<{{f.e[0].n}}|{{#each f.e}}{{n[0]}}{{/each}}|{{f.e.length}}>{{/each}}";
    let gateway = Gateway::new()
        .rules(&format!(
            "rules: [{{ id: it, match: {{ path: in, payload: {{ f.e: {{ some: {{ n: 2 }} }} }} }}, batch: {{ max: 2 }},
                       actions: [{}] }}]",
            tell(text)
        ))
        .start();
    for body in ["<f><e><n>2</n></e></f>", "<f><e><n>1</n></e><e><n>2</n></e></f>"] {
        gateway
            .send(&Request::post("/hooks/in", body).bearer(TOKEN).header("content-type", "text/xml"))
            .assert_status(200);
    }
    assert_eq!(gateway.mock.telegram.first().text(), "<2|2|1><1|12|2>");
}

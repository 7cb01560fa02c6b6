//! Headers and parameters that may be credentials.

use crate::support::*;

fn keyed(path: &str) -> Request {
    Request::post(&format!("/hooks/{path}?key=in-query-5d1&page=2"), json!({ "text": "hi" }))
        .header("x-auth-key", "in-header-5d1")
        .bearer(TOKEN)
}

#[test]
fn a_key_that_no_rule_of_the_path_names_is_neither_stored_nor_printed() {
    let rules = "rules:
      - { match: { path: in }, actions: [] }
      - { match: { path: other, query: { key: a } }, actions: [] }";
    let mut gateway = Gateway::new().rules(rules).start();
    gateway.send(&keyed("in").header("x-original-uri", "/hooks/in?key=in-query-5d1")).assert_status(204);
    let test = gateway.cli(&["events", "show", &gateway.event_id(&[]), "--as-test"]).assert_code(0).stdout;
    assert_has(&test, &[r#"{"key":"[secret]","page":"2"}"#]);
    assert_lacks(&test, &["-5d1"]);
    gateway.send(&keyed("wake")).assert_status(200);
    for value in ["in-query-5d1", "in-header-5d1"] {
        assert_eq!(gateway.places_that_hold(value), [""; 0]);
    }
}

#[test]
fn a_rule_gets_the_key_that_it_names() {
    let rules = r#"rules:
      - match: { path: a, query: { key: in-query-5d1 }, headers: { X-Auth-Key: in-header-5d1 } }
        actions: [respond: { body: got it }]
      - match: { path: b }
        when: query.key == "in-query-5d1" && headers["X-Auth-Key"] == "in-header-5d1"
        actions: [respond: { body: got it }]
      - match: { path: c }
        actions: [respond: { body: "{{query.key}} {{headers.x-auth-key}}" }]"#;
    let gateway = Gateway::new().rules(rules).start();
    for (path, answer) in [("a", "got it"), ("b", "got it"), ("c", "in-query-5d1 in-header-5d1")] {
        assert_eq!(gateway.send(&keyed(path)).text, answer);
    }
}

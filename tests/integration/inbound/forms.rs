//! Conditions on a form, whose values are all text.

use crate::support::*;

const RULES: &str = "
rules:
  - id: paid
    match: { path: in, payload: { status: 2, live: true, topic: a, amount: { gt: 9 } } }
    actions: [send: { channel: telegram, to: 7, text: '{{join topic}}' }]
";

#[test]
fn a_form_matches_numbers_and_repeated_fields_also_when_replayed_or_made_a_test() {
    let gateway = Gateway::new().rules(RULES).start();
    let form = Request::post("/hooks/in", "status=2&live=true&topic=a&topic=b&amount=10.20");
    gateway.send(&form.header("content-type", "application/x-www-form-urlencoded").bearer(TOKEN)).assert_status(200);
    let id = gateway.event_id(&["--path", "in"]);
    gateway.cli(&["events", "replay", &id]).assert_code(0);
    gateway.mock.telegram.wait_for(2);
    assert_eq!(gateway.mock.telegram.texts(), ["a, b", "a, b"]);

    gateway.post("in", json!({ "status": "2", "live": true, "topic": "a", "amount": 10 })).assert_status(204);

    let test = gateway.cli(&["events", "show", &id, "--as-test"]).assert_code(0).stdout;
    gateway.write("saved.yaml", &format!("{RULES}{test}"));
    crate::docs::assert_tests_pass(&gateway, &gateway.path("saved.yaml"));
}

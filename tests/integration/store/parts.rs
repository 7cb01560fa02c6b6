//! An event with very many firings commits in parts.

use super::new_gateway;
use crate::support::*;

const RULES: &str = "
endpoints: { github: { verify: { scheme: github, secret: github-secret-5f1d9c3b7a } } }
rules:
  - { id: each, match: { path: github }, forEach: items, actions: [emit: { event: 'custom:item', payload: { n: '{{items[0]}}' } }] }
  - { id: keep, match: { event: 'custom:item' }, batch: { window: 1h, max: 5000 }, actions: [http: { url: '<mock>/out' }] }";

#[test]
fn a_resend_does_only_the_parts_that_are_missing() {
    let gateway = new_gateway().rules(RULES).start();
    let delivery = github_delivery("push", "d-1", json!({ "items": Vec::from_iter(0..1200) }));
    let held = || {
        gateway.sql("SELECT count(*), count(DISTINCT event) FROM members JOIN events ON events.id = event WHERE name = 'custom:item'")
    };
    let first = gateway.send(&delivery).assert_status(200).json();
    assert_eq!(held(), "1200|1200");
    assert_eq!(gateway.sql("SELECT count(*) FROM events WHERE name = 'webhook'"), "1");
    assert_holds(&gateway.send(&delivery).json(), json!({ "duplicate": true, "eventId": first["eventId"] }));
    assert_eq!(held(), "1200|1200");

    // As if the gateway had died before the last part, which has 200 items and the delivery's own key.
    let key = hex::encode(openclaw::store::DedupeKey::digest(&["delivery", "github", "d-1"]));
    let key = if gateway.database.is_some() { format!("'\\x{key}'") } else { format!("x'{key}'") };
    gateway.sql(&format!("DELETE FROM dedupe WHERE key = {key}"));
    let again = gateway.send(&delivery).assert_status(200).json();
    assert_eq!(held(), "1400|1400");
    assert_ne!(gateway.story(again["eventId"].as_str().unwrap())["outcome"], "duplicate");
}

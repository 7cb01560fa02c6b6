//! `/metrics`.

use crate::support::*;

const RULES: &str = "
rules:
  - { id: ask, match: { path: ask }, dedupe: { for: 1h }, actions: [agent: { message: hi, deliver: false }] }
  - { id: later, match: { path: later }, batch: { window: 1h }, actions: [send: { channel: console, text: a }] }
  - { id: 'say \"no\"', match: { path: call }, actions: [http: { url: '<mock>/' }] }
";

fn scrape(gateway: &Gateway) -> String {
    gateway.send(&Request::get("/metrics").bearer(ADMIN_TOKEN)).assert_status(200).text
}

#[test]
fn it_needs_the_admin_token() {
    let gateway = Gateway::new().start();
    gateway.send(&Request::get("/metrics")).assert_status(401);
    gateway.send(&Request::get("/metrics").bearer(TOKEN)).assert_status(401);
    assert!(scrape(&gateway).ends_with("# EOF\n"));
}

#[test]
fn it_counts_requests_jobs_tokens_and_held_events() {
    let gateway = Gateway::new().rules(RULES).start();
    gateway.mock.sink.always(Answer::error(422, "no"));
    for path in ["ask", "ask", "later", "call"] {
        gateway.accept(path, "{}");
    }
    gateway.send(&Request::post("/hooks/a-senders-own-word", "{}")).assert_status(401);
    gateway.settle();
    gateway.reload_rules(&format!("{RULES}# edited"));
    let text = scrape(&gateway);
    assert_has(
        &text,
        &[
            "openclaw_webhook_requests_total{status=\"200\"} 4\n",
            "openclaw_webhook_requests_total{status=\"401\"} 1\n",
            "openclaw_webhook_duration_seconds_count 4\n",
            "openclaw_job_attempts_total{rule=\"ask\",action=\"agent\",result=\"done\"} 1\n",
            "openclaw_jobs{state=\"failed\"} 1\n",
            "openclaw_held_events 1\n",
            "openclaw_rule_history{rule=\"ask\",count=\"saved\"} 1\n",
            "openclaw_rule_history{rule=\"ask\",count=\"tokens\"} 12\n",
            "openclaw_reloads_total{",
            "openclaw_model_tokens_total{",
        ],
    );
    assert_lacks(&text, &["a-senders-own-word"]);
    // One label that is not escaped makes Prometheus refuse the whole scrape.
    assert_has(&text, &[r#"rule="say \"no\"""#]);
}

//! GitHub as a sender: its scheme, and the preset.

use crate::support::*;

const ENDPOINT: &str = "endpoints: { github: { verify: { scheme: github, secret: '${GITHUB_WEBHOOK_SECRET}' } } }";

fn rule_for(event: &str) -> String {
    format!(
        "
        rules:
          - id: forward
            match: {{ path: github, headers: {{ X-GitHub-Event: {event} }} }}
            actions: [send: {{ channel: telegram, to: 7, text: '{{{{head_commit.message}}}}' }}]"
    )
}

fn with_endpoint() -> Gateway {
    Gateway::new().env("GITHUB_WEBHOOK_SECRET", GITHUB_SECRET).file("rules/endpoint.yaml", ENDPOINT)
}

fn with_preset(options: &str) -> Gateway {
    Gateway::new().env("GITHUB_WEBHOOK_SECRET", GITHUB_SECRET).rules(&format!(
        "
        use:
          - preset: github
            with: {{ secret: '${{GITHUB_WEBHOOK_SECRET}}', channel: telegram, to: 7, {options} }}"
    ))
}

fn push(message: &str) -> Value {
    let commit = json!({
        "id": "b".repeat(40), "message": message, "author": { "name": "Ada", "username": "ada" },
        "url": "https://github.example/acme/kiln/commit/bbbbbbb",
    });
    json!({
        "ref": "refs/heads/main", "before": "a".repeat(40), "after": "b".repeat(40),
        "created": false, "deleted": false, "forced": false,
        "compare": "https://github.example/acme/kiln/compare/aaaaaaa...bbbbbbb",
        "commits": [commit], "head_commit": commit,
        "repository": {
            "full_name": "acme/kiln", "default_branch": "main", "html_url": "https://github.example/acme/kiln",
        },
        "pusher": { "name": "ada" }, "sender": { "login": "ada", "type": "User" },
    })
}

#[test]
fn a_json_delivery_needs_neither_hooks_enabled_nor_a_hook_token() {
    let gateway = with_endpoint().rules(&rule_for("push")).config(json!({ "hooks": null })).start();
    gateway.send(&github_delivery("push", "d1", push("Fix the door"))).assert_status(200);
    assert_eq!(gateway.mock.telegram.first().text(), "Fix the door");
}

#[test]
fn a_form_delivery_is_verified_as_sent_and_then_decoded() {
    let gateway = with_endpoint().rules(&rule_for("push")).start();
    let payload = push("1 + 1 = 2 & café").to_string();
    let form = form_urlencoded::Serializer::new(String::new()).append_pair("payload", &payload).finish();
    let as_form = |request: Request| request.header("content-type", "application/x-www-form-urlencoded");
    gateway.send(&as_form(github_delivery("push", "d1", &payload).body(&form))).assert_status(401);
    gateway.send(&as_form(github_delivery("push", "d1", &form))).assert_status(200);
    assert_eq!(gateway.mock.telegram.first().text(), "1 + 1 = 2 & café");
}

#[test]
fn the_published_test_vector_passes_the_signature_check() {
    let gateway =
        with_endpoint().rules(&rule_for("push")).env("GITHUB_WEBHOOK_SECRET", "It's a Secret to Everybody").start();
    let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    let request = Request::post("/hooks/github", "Hello, World!").header("x-hub-signature-256", signature);
    assert_has(&gateway.send(&request).assert_status(400).text, &["not JSON"]);
    gateway.send(&request.body("Hello, World?")).assert_status(401);
}

#[test]
fn a_repeated_delivery_runs_once_even_across_a_restart() {
    let mut gateway = with_endpoint().rules(&rule_for("push")).start();
    let delivery = github_delivery("push", "d1", push("once"));
    gateway.send(&delivery).assert_status(200);
    gateway.send(&delivery).assert_status(200);
    gateway.settle();
    gateway.crash_and_restart();
    gateway.send(&delivery).assert_status(200);
    gateway.send(&github_delivery("push", "d2", push("another"))).assert_status(200);
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["once", "another"]);
}

#[test]
fn a_forged_delivery_does_not_use_up_its_id() {
    let gateway = with_endpoint().rules(&rule_for("push")).start();
    gateway.send(&github_delivery("push", "d1", push("forged")).signed("guess")).assert_status(401);
    gateway.send(&github_delivery("push", "d1", push("real"))).assert_status(200);
    assert_eq!(gateway.mock.telegram.first().text(), "real");
}

#[test]
fn redelivery_works_once_the_rule_is_mended() {
    let gateway = with_endpoint().rules(&rule_for("psuh")).start();
    let delivery = github_delivery("push", "d1", push("second chance"));
    gateway.send(&delivery).assert_status(200);
    assert_has(&gateway.wait_for_log("psuh"), &["x-github-event", "push"]);

    gateway.reload_rules(&rule_for("push"));
    gateway.send(&delivery).assert_status(200);
    gateway.send(&delivery).assert_status(200);
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["second chance"]);
}

#[test]
fn a_delivery_to_a_path_without_an_endpoint_is_told_in_the_log_what_to_declare() {
    for (hooks, status) in [(json!({}), 401), (Value::Null, 404)] {
        let gateway = Gateway::new().config(json!({ "hooks": hooks })).start();
        let answer = gateway.send(&github_delivery("push", "d1", "{}")).assert_status(status);
        assert_has(&gateway.wait_for_log("scheme: github"), &["endpoints", "secret"]);
        assert_lacks(&answer.text, &["scheme"]);
    }
}

#[test]
fn the_preset_turns_a_push_into_an_agent_turn_and_a_chat_message() {
    let gateway = with_preset("agent: true").start();
    gateway.send(&github_delivery("push", "d1", push("Fix the door"))).assert_status(200);
    assert_has(&gateway.mock.model.first().fenced(), &["acme/kiln", "Fix the door"]);
    let message = gateway.mock.telegram.first();
    assert_eq!(message.chat(), "7");
    assert_has(message.text(), &[Mock::REPLY]);
}

#[test]
fn the_preset_without_an_agent_sends_a_message_with_a_link_and_calls_no_model() {
    let gateway = with_preset("agent: false").start();
    gateway.send(&github_delivery("push", "d1", push("Fix the door"))).assert_status(200);
    assert_has(
        gateway.mock.telegram.first().text(),
        &["acme/kiln", "Fix the door", "https://github.example/acme/kiln/"],
    );
    gateway.settle();
    assert_eq!(gateway.mock.model.count(), 0);
}

#[test]
fn pings_noise_and_bots_chatter_get_200_and_cost_no_model_call() {
    let gateway = with_preset("batch: false").start();
    let mut by_bot = push("Bump a dependency");
    by_bot["ref"] = json!("refs/heads/dependabot/left-pad");
    by_bot["sender"] = json!({ "login": "dependabot[bot]", "type": "Bot" });
    let deliveries = [
        ("ping", json!({ "zen": "Keep it simple.", "hook_id": 1, "hook": { "events": ["push"] } })),
        ("check_run", json!({ "action": "created" })),
        ("push", by_bot),
    ];
    for (event, payload) in deliveries {
        gateway.send(&github_delivery(event, event, payload)).assert_status(200);
    }
    // Whatever those had started would come before this.
    gateway.send(&github_delivery("push", "d1", push("Fix the door"))).assert_status(200);
    gateway.mock.model.wait_for_text("Fix the door");
    gateway.settle();
    assert_eq!(gateway.mock.model.count() + gateway.mock.heartbeat.count(), 1);
}

#[test]
fn the_preset_takes_a_body_over_the_usual_limit() {
    let gateway = with_preset("agent: false").start();
    let mut payload = push("A large push");
    payload["padding"] = "x".repeat(6 << 20).into();
    gateway.send(&github_delivery("push", "d1", payload)).assert_status(200);
    assert_has(gateway.mock.telegram.first().text(), &["A large push"]);
}

fn comment(issue: u32, login: &str, text: &str) -> Request {
    let kind = if login.ends_with("[bot]") { "Bot" } else { "User" };
    let payload = json!({
        "action": "created", "repository": { "full_name": "acme/kiln" }, "sender": { "login": login, "type": kind },
        "issue": { "number": issue, "title": "The door sticks" },
        "comment": { "body": text, "html_url": "https://github.example/acme/kiln/issues/1#c" },
    });
    github_delivery("issue_comment", text, payload)
}

#[test]
fn the_agents_own_comment_is_dropped_by_sender() {
    let gateway = with_preset("ignoreSenders: [kiln-agent]").start();
    gateway.send(&comment(1, "kiln-agent", "From an account")).assert_status(200);
    gateway.send(&comment(1, "kiln-app[bot]", "From an app")).assert_status(200);
    gateway.send(&comment(1, "ada", "From a person")).assert_status(200);
    let prompt = gateway.mock.model.first().fenced();
    assert_has(&prompt, &["From a person"]);
    assert_lacks(&prompt, &["From an account", "From an app"]);
}

#[test]
fn two_bots_that_answer_each_other_hit_the_limit_of_their_conversation_only() {
    // Batches of one stand for answers that come some seconds apart.
    let gateway = with_preset("bots: true, batch: { max: 1 }").start();
    for turn in 0..14 {
        gateway.send(&comment(1, ["ping[bot]", "pong[bot]"][turn % 2], &format!("Turn {turn}"))).assert_status(200);
    }
    gateway.send(&comment(2, "ada", "Another matter")).assert_status(200);
    gateway.mock.model.wait_for_text("Another matter");
    gateway.settle();
    assert_eq!(gateway.mock.model.count(), 10 + 1);
}

//! Every event of a batch reaches every kind of action.

use crate::support::*;

fn batching(batch: &str, rest: &str) -> Gateway {
    Gateway::new().rules(&format!("rules:\n  - {{ id: it, match: {{ path: in }}, batch: {{ {batch} }}, {rest}"))
}

fn post_five(gateway: &Gateway) {
    for n in 1..=5 {
        gateway.accept("in", json!({ "n": n }));
    }
    gateway.wait_for_outcome("held", 0);
    gateway.settle();
}

fn with_window(gateway: Gateway, tokens: u32) -> Gateway {
    let models = json!([{ "id": "m1", "contextWindow": tokens }, { "id": "mh" }]);
    gateway.config(json!({ "models": { "providers": { "mock": { "models": models } } } }))
}

#[test]
fn a_handler_or_a_bare_emit_gets_each_event_unless_only_the_latest_is_kept() {
    let handler = "actions: [js: { module: tell.mjs }] }";
    let relay = "actions: [emit: { event: 'custom:it' }] }
  - { id: tell, match: { event: 'custom:it' }, actions: [http: { url: '<mock>/{{n}}' }] }";
    let all = ["/1", "/2", "/3", "/4", "/5"];
    let picky =
        relay.replacen("[emit: { event: 'custom:it' }]", "[{ when: payload.n < 3, emit: { event: 'custom:it' } }]", 1);
    let cases = [
        ("", handler, &all[..]),
        ("", relay, &all),
        ("", &picky, &all[..2]),
        (", keep: latest", handler, &all[4..]),
        (", keep: latest", relay, &all[4..]),
    ];
    check_each(
        &cases,
        |case| format!("{case:?}"),
        |(keep, rest, wanted)| {
            let script = "export default async (event) => { await fetch(`<mock>/${event.context.n}`) }";
            let gateway = batching(&format!("max: 5{keep}"), rest).file("rules/tell.mjs", script).start();
            post_five(&gateway);
            assert_eq!(sorted(gateway.mock.sink.calls().into_iter().map(|call| call.target)), *wanted);
            assert_lacks(&gateway.log(), &["only the latest"]);
        },
    );
}

#[test]
fn each_action_that_shows_only_the_latest_is_warned_of() {
    let actions = "actions: [send: { channel: console, text: '{{@batch.length}}' }, wake: { text: '{{n}}' }] }";
    let said = |batch| batching(batch, actions).cli(&["rules", "check"]).text();
    assert_has(&said("max: 5"), &["this `wake` shows only the latest"]);
    assert_lacks(&said("max: 5"), &["this `send`"]);
    assert_lacks(&said("keep: latest"), &["only the latest"]);
}

#[test]
fn what_a_transform_wrote_is_joined_but_never_across_recipients() {
    let script = "export default ({ payload }) => ({ message: `news ${payload.n}`, to: payload.n < 4 ? '1' : '2' })";
    let rest = "transform: { module: t.mjs }, actions: [agent: { message: x, channel: telegram, to: 9 }] }";
    let gateway = batching("max: 5", rest).file("rules/t.mjs", script);
    gateway.mock.model.answer_with(|call| Answer::says(call.fenced().replace(|it: char| !it.is_ascii_digit(), "")));
    let gateway = gateway.start();
    post_five(&gateway);
    let runs = gateway.jobs().into_iter().filter(|job| job.action == "agent").map(|job| gateway.job(&job.id));
    let runs = sorted(runs.map(|run| format!("{} {}", run["fields"]["to"], run["fields"]["message"])));
    assert_eq!(runs, [r#""1" "news 1\n\nnews 2\n\nnews 3""#, r#""2" "news 4\n\nnews 5""#]);
}

#[test]
fn events_for_different_sessions_that_last_are_never_joined() {
    let text = "'{{#each @batch}}{{n}}{{/each}}', sessionKey: 'hook:it:{{gt n 3}}'";
    for (action, field, expected) in [
        (
            format!("agent: {{ message: {text}, sessionMode: persistent, deliver: false }}"),
            "message",
            &["123", "45"][..],
        ),
        (format!("agent: {{ message: {text}, deliver: false }}"), "message", &["12345"]),
        (format!("wake: {{ text: {text} }}"), "text", &["123", "45"]),
    ] {
        let gateway = batching("max: 5", &format!("actions: [{action}] }}")).start();
        post_five(&gateway);
        let jobs = gateway.jobs().into_iter().filter(|job| action.starts_with(&job.action));
        let texts = jobs.map(|job| gateway.job(&job.id)["fields"][field].as_str().unwrap().to_owned());
        assert_eq!(sorted(texts), expected, "{action}");
    }
}

#[test]
fn the_latest_events_recipient_hears_nothing_of_the_others() {
    let send = "[send: { channel: telegram, to: '{{who}}', text: 'got{{#each @batch}} {{who}}{{/each}}' }] }";
    let post = |gateway: &Gateway| [1, 2, 2].map(|who| gateway.accept("in", json!({ "who": who })));
    for key in ["actions", "steps"] {
        let gateway = batching("max: 3, keep: latest", &format!("{key}: {send}")).start();
        post(&gateway);
        assert_eq!(gateway.mock.telegram.first().text(), "got 2 2");
    }
    let counting =
        format!("rules: [{{ id: it, match: {{ path: in }}, threshold: {{ count: 3, per: 1h }}, steps: {send}]");
    let gateway = Gateway::new().rules(&counting).start();
    post(&gateway);
    assert_has(gateway.wait_for_flows("dead", 1)["error"].as_str().unwrap(), &["different recipients"]);
}

#[test]
fn a_steps_recipients_are_compared_at_its_own_time() {
    let to = "{{#if (gt (age @vars.at) 0)}}{{who}}{{else}}7{{/if}}";
    let send =
        format!("send: {{ channel: telegram, to: '{to}', text: 'got{{{{#each @batch}}}} {{{{who}}}}{{{{/each}}}}' }}");
    let gateway =
        batching("max: 2, keep: latest", &format!("vars: {{ at: now }}, steps: [wait: 2s, {send}] }}")).start();
    for who in [1, 2] {
        gateway.accept("in", json!({ "who": who }));
    }
    assert_eq!(gateway.mock.telegram.first().text(), "got 2");
}

#[test]
fn a_step_whose_recipient_is_a_value_has_its_own_time() {
    let steps = "steps: [{ id: first, wait: 1s }, send: { channel: telegram, to: '{{who}}', text: '{{now}}' }] }";
    for events in [1, 2] {
        let gateway = batching(&format!("max: {events}, keep: latest"), steps).start();
        (1..events).for_each(|_| drop(gateway.accept("in", json!({ "who": 7 }))));
        let before = jiff::Timestamp::now();
        gateway.accept("in", json!({ "who": 7 }));
        let told: jiff::Timestamp = gateway.mock.telegram.first().text().parse().unwrap();
        assert!(told.duration_since(before).as_millis() >= 990, "{before} {told}");
    }
}

#[test]
fn a_variable_named_transform_is_only_a_variable() {
    let rest = "vars: { transform: '#{ message: \"other\" }' }, actions: [agent: { message: own, deliver: false }] }";
    let gateway = batching("max: 5", rest).start();
    post_five(&gateway);
    let run = gateway.jobs().into_iter().find(|job| job.action == "agent").unwrap();
    assert_eq!(gateway.job(&run.id)["fields"]["message"], "own");
}

#[test]
fn events_for_different_agents_are_not_joined() {
    let rest =
        "actions: [agent: { agentId: '{{#if (gt n 3)}}ops{{else}}main{{/if}}', message: '{{n}}', deliver: false }] }";
    let agents = json!({ "agents": { "list": [{ "id": "main", "default": true }, { "id": "ops" }] } });
    let gateway = batching("max: 5", rest).config(agents).start();
    post_five(&gateway);
    let runs = gateway.jobs().into_iter().filter(|job| job.action == "agent").map(|job| gateway.job(&job.id));
    assert_eq!(sorted(runs.map(|run| run["fields"]["agentId"].to_string())), [r#""main""#, r#""ops""#]);
}

#[test]
fn a_burst_of_200_issues_reaches_a_small_model_whole() {
    let preset =
        "use: [{ preset: github, with: { secret: '${GITHUB_SECRET}', batch: { max: 200 }, channel: console } }]";
    let gateway = with_window(Gateway::new(), 32_000).env("GITHUB_SECRET", GITHUB_SECRET).rules(preset).start();
    for n in 0..200 {
        let issue = json!({ "number": n, "title": "It fails", "body": "word ".repeat(90), "html_url": format!("https://x.test/{n}/") });
        let body = json!({ "action": "opened", "issue": issue, "repository": { "full_name": "a/b" }, "sender": { "login": "ada" } });
        gateway.send(&github_delivery("issues", &n.to_string(), body)).assert_status(200);
    }
    gateway.wait_for_outcome("held", 0);
    gateway.settle();
    let turns: Vec<_> = gateway.mock.model.calls().iter().map(Call::fenced).collect();
    assert!((2..=8).contains(&turns.len()), "{}", turns.len());
    assert!((0..200).all(|n| turns.concat().matches(&format!("https://x.test/{n}/")).count() == 1));
    assert_lacks(&turns.concat(), &["cut to fit"]);
}

#[test]
fn a_batch_is_not_split_where_that_makes_no_run_smaller() {
    let run = "actions: [agent: { message: '{{@batch.length}} events, the last: {{text}}', deliver: false }] }";
    let gateway = with_window(batching("max: 4", run), 2000).start();
    for _ in 0..4 {
        gateway.accept("in", json!({ "text": "word ".repeat(3000) }));
    }
    let run = gateway.wait_for_job("done");
    assert_eq!(gateway.jobs().len(), 1);
    assert_eq!(gateway.job(&run.id)["result"]["cut"], json!(["message"]));
}

#[test]
fn files_are_cut_by_the_window_alone_and_the_job_says_so() {
    for (tokens, cut) in [(100_000, Value::Null), (4000, json!(["task"]))] {
        let gateway =
            with_window(Gateway::new(), tokens).file("workspace/list.md", &("word ".repeat(16_000) + "THE END"));
        let gateway = gateway.action("agent: { files: list.md, message: go, deliver: false }").start();
        let id = gateway.accept("in", "{}").run_id();
        gateway.wait_for_job("done");
        assert_eq!(gateway.mock.model.first().prompt().contains("THE END"), cut.is_null());
        assert_eq!(gateway.job(&id)["result"]["cut"], cut);
    }
}

#[test]
fn a_flood_of_mail_gets_60_runs_and_the_rest_waits_for_a_digest() {
    let gateway = Gateway::new().config(json!({ "hooks": { "presets": ["gmail"] } })).start();
    let first = gateway.accept("gmail", json!({ "messages": [mail("first", "Hello.")] })).json();
    assert!(first["runId"].is_string() && first["held"].is_null(), "{first}");
    let mails: Vec<_> = (1..300).map(|n| mail(&format!("m{n}"), "Buy.")).collect();
    assert_holds(
        &gateway.accept("gmail", json!({ "messages": mails })).json(),
        json!({ "dispatched": 59, "held": true }),
    );
    gateway.settle();
    assert_eq!((gateway.mock.model.count(), gateway.sql("SELECT events FROM holds").as_str()), (60, "240"));

    gateway.sql("DELETE FROM spending");
    gateway.sql("UPDATE holds SET due = 0");
    assert_has(&gateway.mock.model.wait_for_text("240 mails").fenced(), &["Subject of m60.", "Subject of m299."]);
}

#[test]
fn a_batch_never_sends_one_persons_events_to_another() {
    let script = "export default ({ payload }) => ({ message: `${payload.n}`, to: payload.n < 4 ? '1' : '2' })";
    let cases = [
        (
            "transform: { module: t.mjs }, actions: [send: { text: x, channel: telegram, to: 9 }] }",
            ["1 1\n\n2\n\n3", "2 4\n\n5"],
        ),
        (
            "actions: [send: { text: '{{#each @batch}}{{n}}{{/each}}', channel: telegram, to: '{{#if (lt n 4)}}1{{else}}2{{/if}}' }] }",
            ["1 123", "2 45"],
        ),
    ];
    for (rest, wanted) in cases {
        let gateway = batching("max: 5", rest).file("rules/t.mjs", script).start();
        post_five(&gateway);
        assert_eq!(
            sorted(gateway.mock.telegram.calls().iter().map(|call| format!("{} {}", call.chat(), call.text()))),
            wanted
        );
    }
}

#[test]
fn a_batch_is_an_alarm_if_any_of_its_events_is() {
    let run =
        "agent: { message: '{{@batch.length}}', fallback: Alarm., alarm: payload.n == 2, channel: telegram, to: 7 }";
    let gateway = batching("max: 5", &format!("actions: [{run}] }}")).start();
    gateway.mock.model.always(Answer::says("NO_REPLY"));
    post_five(&gateway);
    assert_eq!(gateway.mock.telegram.texts(), ["Alarm."]);
}

//! Each credential here is a marker, `hush-NAME`. Things go wrong, and then all that is kept or shown is searched.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use regex::Regex;

use crate::support::*;

const HOOK: &str = "hush-hook";
const ADMIN: &str = "hush-admin";

const COMMANDS: [&str; 19] = [
    "doctor",
    "doctor --json",
    "config validate",
    "gateway status --json",
    "logs",
    "dashboard",
    "hooks list --json",
    "plugins list --json",
    "events list",
    "jobs list",
    "rules check",
    "rules check --json",
    "rules list --json",
    "rules test --path in",
    "rules test --path in --json",
    "rules test --path in --verify",
    "rules backtest --json",
    "store backup backup.db",
    "webhooks send nowhere --payload -",
];
const PAGES: [&str; 10] = [
    "/metrics",
    "/readyz",
    "/api/status",
    "/api/logs",
    "/api/hooks",
    "/api/plugins",
    "/api/rules",
    "/api/stats",
    "/api/held",
    "/api/jobs",
];

/// Each marker that was seen, with where.
#[derive(Default)]
struct Leaks(BTreeSet<String>);

impl Leaks {
    fn search(&mut self, place: &str, text: &str) {
        let marker = Regex::new(&format!("hush-[a-z]+|{DATABASE_PASSWORD}")).unwrap();
        self.0.extend(marker.find_iter(text).map(|found| format!("{} in {place}", found.as_str())));
    }

    fn search_commands(&mut self, gateway: &Gateway, commands: &[&str]) {
        for command in commands {
            let output = gateway.cli(&Vec::from_iter(command.split(' '))).text();
            assert_lacks(&output, &["Usage:"]);
            self.search(&format!("`{command}`"), &output);
        }
    }

    /// The admin API, the models' prompts, the log, the console and the store.
    fn search_gateway(&mut self, gateway: &Gateway) {
        let get = |target: &str| gateway.send(&Request::get(target).bearer(ADMIN)).assert_status(200);
        for page in PAGES {
            self.search(page, &get(page).text);
        }
        for event in gateway.events(&[]) {
            self.search("an event's story", &get(&format!("/api/events/{}", event["id"].as_str().unwrap())).text);
        }
        for call in [gateway.mock.model.calls(), gateway.mock.heartbeat.calls()].concat() {
            self.search("a prompt", &call.body);
        }
        self.search("the log", &gateway.log());
        self.search("the console", &gateway.console());
        for file in files_under(&gateway.path("rules-data")) {
            let name = file.file_name().unwrap().to_str().unwrap();
            self.search(name, &gateway.read(file.to_str().unwrap()));
        }
    }

    #[track_caller]
    fn assert_none(self) {
        assert!(self.0.is_empty(), "{:#?}", self.0);
    }
}

#[track_caller]
fn assert_nothing_leaks(gateway: &Gateway) {
    let mut leaks = Leaks::default();
    leaks.search_gateway(gateway);
    leaks.search_commands(gateway, &["rules test --path in", "rules test --path in --json"]);
    leaks.assert_none();
}

/// The variable's name does not give it away as a secret.
fn marked(gateway: Gateway) -> Gateway {
    gateway.env("PRIVATE", "hush-variable").env("OPENCLAW_LOG", "openclaw=trace").config(json!({
        "gateway": { "auth": { "token": ADMIN } },
        "hooks": { "token": HOOK },
        "models": { "providers": { "mock": { "apiKey": "hush-model", "headers": { "x-team": "hush-header" } } } },
        "channels": { "telegram": { "botToken": "1234:hush-telegram" } },
    }))
}

fn post(gateway: &Gateway, body: Value) -> Response {
    gateway.send(&Request::post("/hooks/in", body).bearer(HOOK))
}

fn quoting(status: u16) -> impl Fn(&Call) -> Answer {
    move |call| {
        let sent = ["authorization", "x-team", "x-key"].map(|name| call.header(name)).join(" ");
        Answer::error(status, &format!("refused {} {sent}", call.target))
    }
}

const EVERYTHING: &str = "
endpoints:
  github: { verify: { scheme: github, secret: [hush-github, '${PRIVATE}'] } }
  gitlab: { verify: { scheme: gitlab, secret: { file: ../gitlab.secret } } }
  named: { verify: { scheme: token, header: x-shop, secret: hush-named } }
  pubsub: { verify: { scheme: pubsub, secret: hush-pubsub } }
  whatsapp: { verify: { scheme: whatsapp, secret: hush-app, verifyToken: hush-verify } }
use: [{ preset: stripe, with: { secret: hush-preset } }]
channels:
  tg: { type: telegram, botToken: '9:hush-bot', apiRoot: '<mock>', to: 7 }
  slackbot: { type: slack, botToken: hush-slack, apiRoot: '<mock>', to: C1 }
  slackhook: { type: slack, webhookUrl: '<mock>/services/hush-slackhook' }
  discordbot: { type: discord, botToken: '${FROM_FILE}', apiRoot: '<mock>', to: 1 }
  discordhook: { type: discord, webhookUrl: '<mock>/api/webhooks/1/hush-discordhook' }
  wa: { type: whatsapp, accessToken: hush-whatsapp, phoneNumberId: '1', apiRoot: '<mock>', to: '+15550100' }
  phone: { type: ntfy, accessToken: tk_hush-ntfy, apiRoot: '<mock>', to: topic }
rules:
  - match: { path: [github, gitlab, named, pubsub, whatsapp] }
    actions: [send: { channel: console, text: 'Got {{headers.x-gitlab-token}} {{headers.x-shop}} {{query.token}}' }]
  - match: { path: in }
    retry: false
    actions:
      - agent: { message: 'Got {{headers.authorization}} {{query.api_key}}', channel: telegram, to: 7 }
      - http: { url: '<mock>/${PRIVATE}', headers: { x-key: '${PRIVATE}' }, sign: '${SIGNING}' }
      - exec: { command: [sh, -c, 'echo $KEY $FROM_FILE >&2; exit 1'], env: { KEY: '${PRIVATE}' } }
      - send: { channel: telegram, to: 7, text: hi }
      - send: { channel: tg, text: hi }
      - send: { channel: slackbot, text: hi }
      - send: { channel: slackhook, text: hi }
      - send: { channel: discordbot, text: hi }
      - send: { channel: discordhook, text: hi }
      - send: { channel: wa, text: hi }
      - send: { channel: phone, text: hi }
  - match: { event: 'job:failed' }
    actions: [send: { channel: console, text: '{{payload}}' }]
";

fn fail_in_every_way(gateway: Gateway, status: u16) {
    let gateway = marked(gateway)
        .env("SIGNING", "whsec_c2lnbmluZy1rZXk=")
        .file(".env", "FROM_FILE=hush-dotenv\n")
        .file("gitlab.secret", "hush-gitlab\n")
        .rules(EVERYTHING)
        .start();
    for service in [&gateway.mock.sink, &gateway.mock.telegram, &gateway.mock.model] {
        service.answer_with(quoting(status));
    }
    let mut leaks = Leaks::default();
    let to = |path: &str| Request::post(&format!("/hooks/{path}"), json!({ "message": { "messageId": "1" } }));
    for (request, wanted) in [
        (to("in?api_key=hush-query").bearer(HOOK).header("cookie", "id=hush-cookie"), 200),
        (to("in?token=hush-hook"), 400),
        (to("in").bearer(ADMIN), 401),
        (to("in").header("x-openclaw-token", HOOK).body("{"), 400),
        (to("nowhere").bearer(HOOK), 404),
        (to("github").signed("hush-github"), 200),
        (to("github").bearer(HOOK), 401),
        (to("gitlab").header("x-gitlab-token", "hush-gitlab"), 200),
        (to("gitlab").header("x-gitlab-token", "hush-mistyped"), 401),
        (to("named").header("x-shop", "hush-named"), 200),
        (to("pubsub?token=hush-pubsub"), 200),
        (to("pubsub?token=hush-mistyped"), 401),
        (Request::get("/hooks/whatsapp?hub.mode=subscribe&hub.verify_token=hush-verify&hub.challenge=1"), 200),
        (Request::get("/api/status?token=hush-admin").bearer(HOOK), 401),
    ] {
        leaks.search("an answer", &gateway.send(&request).assert_status(wanted).text);
    }
    gateway.settle();
    let sent = [gateway.mock.sink.calls(), gateway.mock.model.calls(), gateway.mock.telegram.calls()];
    assert_has(&format!("{sent:?}"), &["hush-variable", "hush-dotenv", "hush-ntfy", "hush-whatsapp", "hush-bot"]);
    assert_has(&gateway.log(), &["refused /"]);

    let (event, job) = (gateway.event_id(&["--path", "pubsub"]), gateway.wait_for_job("failed").id);
    leaks.search_commands(&gateway, &COMMANDS);
    leaks.search_commands(&gateway, &[&format!("events show {event} --as-test"), &format!("jobs show {job}")]);
    leaks.search("the backup", &gateway.read("../backup.db"));
    leaks.search_gateway(&gateway);
    leaks.assert_none();
}

#[test]
fn services_that_refuse_everything_and_quote_it_leave_no_credential_anywhere() {
    fail_in_every_way(Gateway::on_sqlite(), 400);
}

#[test]
fn nor_do_services_that_refuse_the_credential_itself_with_the_store_on_postgres() {
    fail_in_every_way(Gateway::on_postgres().unwrap_or_else(Gateway::on_sqlite), 401);
}

#[test]
fn an_upstream_may_quote_its_token() {
    let gateway = marked(Gateway::on_sqlite())
        .file("rules/upstream.yaml", "settings: { upstream: { url: '<mock>', token: hush-upstream } }")
        .action("agent: { message: hi }")
        .start();
    gateway.mock.sink.answer_with(quoting(401));
    post(&gateway, json!({})).assert_status(200);
    assert_has(gateway.wait_for_job("paused").error(), &["refused /hooks/agent"]);
    assert_nothing_leaks(&gateway);
}

#[test]
fn a_service_may_quote_only_the_secret_part_of_a_header_or_a_url() {
    let headers = json!({ "x-team": "Bearer hush-header" });
    let gateway = marked(Gateway::on_sqlite())
        .config(json!({ "models": { "providers": { "mock": { "headers": headers } } } }))
        .rules("rules: [actions: [agent: { message: hi }, http: { url: '${TARGET}' }]]");
    let target = format!("{}/notify?key=hush-url", gateway.mock.url);
    let gateway = gateway.env("TARGET", target).start();
    gateway.mock.model.always(Answer::error(400, "no team has the key hush-header"));
    gateway.mock.sink.answer_with(quoting(404));
    post(&gateway, json!({})).assert_status(200);
    gateway.settle();
    assert_has(&gateway.log(), &["no team has the key", "refused /"]);
    assert_nothing_leaks(&gateway);
}

#[test]
fn a_variable_in_a_message_or_a_file_name_reaches_only_its_destination() {
    let gateway = marked(Gateway::on_sqlite())
        .rules(
            "rules: [actions: [
               send: { channel: telegram, to: 7, text: 'The code is ${PRIVATE}' },
               append: { file: '${PRIVATE}.log', text: '${PRIVATE}' }]]",
        )
        .start();
    post(&gateway, json!({})).assert_status(200);
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["The code is hush-variable"]);
    assert_eq!(gateway.read("workspace/hush-variable.log"), "hush-variable\n");
    assert_nothing_leaks(&gateway);
}

#[test]
fn an_ntfy_topic_that_a_variable_holds_is_not_shown() {
    let gateway = marked(Gateway::on_sqlite())
        .rules(
            "{ channels: { phone: { type: ntfy, apiRoot: '<mock>', to: '${PRIVATE}' } },
               rules: [actions: [send: { channel: phone, text: hi }]] }",
        )
        .start();
    post(&gateway, json!({})).assert_status(200);
    gateway.settle();
    assert_eq!(gateway.mock.sink.first().json["topic"], "hush-variable");
    assert_nothing_leaks(&gateway);
}

#[test]
fn a_miss_does_not_tell_the_variable_that_was_wanted() {
    let gateway = marked(Gateway::on_sqlite())
        .rules("rules: [{ match: { path: in, payload: { key: '${PRIVATE}' } }, actions: [wake: { text: hi }] }]")
        .start();
    post(&gateway, json!({ "key": "a guess" })).assert_status(204);
    gateway.wait_for_outcome("unmatched", 1);
    assert_nothing_leaks(&gateway);
}

#[test]
fn a_proxy_may_repeat_the_url_with_its_token_in_a_header() {
    let gateway = marked(Gateway::on_sqlite())
        .rules(
            "{ endpoints: { push: { verify: { scheme: pubsub, secret: hush-pubsub } } },
               rules: [{ match: { path: push }, actions: [] }] }",
        )
        .start();
    let target = "/hooks/push?token=hush-pubsub";
    let push = Request::post(target, json!({ "message": { "messageId": "1" } }));
    gateway.send(&push.header("x-original-uri", target).header("x-envoy-original-path", target)).assert_status(200);
    assert_nothing_leaks(&gateway);
}

#[test]
fn a_script_that_fails_may_name_a_key() {
    let script = "export default () => {
        console.error('calling with', process.env.CRM_TOKEN);
        throw new Error(`401 for https://crm.example.com/?key=${process.env.CRM_TOKEN}`);
    };";
    let gateway = marked(Gateway::on_sqlite())
        .env("CRM_TOKEN", "hush-script")
        .file("rules/scripts/fail.mjs", script)
        .rules(
            "rules:
               - { match: { payload: { job: true } }, retry: false, actions: [js: { module: scripts/fail.mjs }] }
               - { transform: { module: scripts/fail.mjs }, actions: [] }",
        )
        .start();
    post(&gateway, json!({ "job": true })).assert_status(200);
    assert_has(gateway.wait_for_job("failed").error(), &["401 for"]);
    assert_lacks(&post(&gateway, json!({})).assert_status(500).text, &["hush-"]);
    assert_nothing_leaks(&gateway);
}

#[test]
fn a_tool_that_reads_the_config_gives_the_model_no_credential() {
    let gateway = marked(Gateway::on_sqlite())
        .config(json!({
            "tools": { "alsoAllow": ["exec"] },
            "hooks": { "gmail": { "pushToken": "hush-push" } },
            "gateway": { "remote": { "token": "hush-remote" } },
        }))
        .file(".env", "OTHER_PASS=hush-dotenv\n")
        .start();
    gateway.mock.model.script([Answer::calls("exec", json!({ "command": "env; cat ../openclaw.json ../.env" }))]);
    gateway.cli(&["chat", "-m", "What is in my config?"]).assert_code(0);
    assert_has(&gateway.mock.model.last().tool_result(), &["pushToken", "OTHER_PASS="]);
    assert_nothing_leaks(&gateway);
}

#[test]
fn a_gmail_watcher_may_quote_its_tokens() {
    let gmail = json!({ "account": "me@example.com", "topic": "projects/p/topics/t", "pushToken": "hush-push" });
    let gateway = marked(Gateway::on_sqlite())
        .config(json!({ "hooks": { "presets": ["gmail"], "gmail": gmail } }))
        .file("bin/gog", "#!/bin/sh\n[ $3 = start ] || { echo \"cannot $* $GOG_KEYRING_PASSWORD\" >&2; exit 1; }\n")
        .file(".env", "GOG_KEYRING_PASSWORD=hush-keyring\n");
    fs::set_permissions(gateway.path("bin/gog"), fs::Permissions::from_mode(0o755)).unwrap();
    let programs = gateway.path("bin");
    let gateway = gateway.env("PATH", programs.display()).start();
    gateway.wait_for_log("cannot gmail watch serve");
    assert_nothing_leaks(&gateway);
}

#[test]
fn a_mistake_beside_a_credential_does_not_print_it() {
    let (config, rules) = ("openclaw.json", "rules/test.yaml");
    let mistakes = [
        (config, "{ hooks: { enabled: true token: 'hush-hook' } }"),
        (config, "{ hooks: { enabled: true, token: hush-hook } }"),
        (config, "{ gateway: { auth: 'hush-admin' } }"),
        (config, "{ hooks: { gmail: { pushToken: 'hush-push', acount: 1 } } }"),
        (config, "{ models: { providers: { a: { baseUrl: 1, headers: { 'x-key': 'hush-header' } } } } }"),
        (config, "{ env: { vars: { CRM_KEY: 'hush-variable' } }, hooks: 1 }"),
        (rules, "endpoints: { a: { verify: { scheme: githb, secret: hush-endpoint } } }"),
        (rules, "endpoints: { a: { verify: { scheme: svix, secret: hush-endpoint! } } }"),
        (rules, "endpoints: { a: { verify: { scheme: whatsap, secret: '${A}', verifyToken: hush-verify } } }"),
        (rules, "endpoints:\n  a:\n    verify:\n      secret:\n        - a\n       - hush-generated-5f1d9c3b7a\n"),
        (rules, "channels: { a: { type: slack, webhookUrl: hooks.example.com/hush-url, too: 1 } }"),
        (rules, "settings: { upstream: { url: 'http://me:hush-basic@127.0.0.1', token: hush-upstream, a: 1 } }"),
        (rules, "settings: { stor: 'postgres://me:hush-database@127.0.0.1/db' }"),
        (rules, "use: [{ preset: github, with: { secret: hush-preset, evnts: [] } }]"),
        (rules, "rules: [actions: [http: { url: '<mock>', headers: { authorization: Bearer hush-http }, a: 1 }]]"),
    ];
    check_each(
        &mistakes,
        |(_, text)| text.to_string(),
        |(name, text)| {
            let (gateway, mut leaks) = (Gateway::bare().file(name, text), Leaks::default());
            let report = gateway.cli(&["config", "validate"]).text();
            assert_has(&report, &["-->"]);
            leaks.search(&report, &report);
            leaks.assert_none();
        },
    );
}

#[test]
fn a_refused_reload_does_not_print_the_credential_beside_the_mistake() {
    let gateway = marked(Gateway::on_sqlite()).start();
    gateway.write(".env", "hush-nameless\n");
    gateway.write("rules/test.yaml", "endpoints: { a: { verify: { scheme: githb, secret: hush-endpoint } } }");
    gateway.wait_for_log("githb");
    let mut leaks = Leaks::default();
    leaks.search_commands(&gateway, &["doctor", "gateway status", "gateway restart"]);
    leaks.search_gateway(&gateway);
    leaks.assert_none();
}

/// A config written for OpenClaw may restrict tools in ways that we lack.
#[test]
fn a_restriction_in_openclaws_words_keeps_exec_from_running_unasked() {
    let restrictions = [
        json!({ "exec": { "mode": "deny" } }),
        json!({ "exec": { "mode": "allowlist" } }),
        json!({ "exec": { "ask": "on-miss" } }),
        json!({ "byProvider": { "mock": { "deny": ["exec"] } } }),
    ];
    check_each(&restrictions, Value::to_string, |restriction| {
        let gateway = Gateway::new()
            .config(json!({ "tools": { "alsoAllow": ["exec"] } }))
            .config(json!({ "tools": restriction }))
            .rules("settings: { approvalTimeout: 100ms }")
            .start();
        gateway.mock.model.script([Answer::calls("exec", json!({ "command": "touch ran" }))]);
        assert_has(&gateway.cli(&["chat", "-m", "Run it."]).assert_code(0).stdout, &[Mock::REPLY]);
        assert!(!gateway.has("workspace/ran"));
    });
}

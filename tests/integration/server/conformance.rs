//! Recorded requests, with the results that OpenClaw gives or, where a case says `differs`, better ones.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;

use crate::support::*;

#[derive(Deserialize)]
struct Case {
    id: String,
    about: String,
    hooks: Value,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    files: BTreeMap<String, String>,
    steps: Vec<Step>,
    runs: Vec<Run>,
    /// Texts that a heartbeat turn must hold.
    #[serde(default)]
    wakes: Vec<String>,
    /// Where to post the immediate wake that takes deferred ones along.
    release: Option<Release>,
    /// Texts that no model may see.
    #[serde(default)]
    never: Vec<String>,
}

#[derive(Deserialize)]
struct Step {
    method: String,
    path: String,
    headers: BTreeMap<String, String>,
    body: String,
    /// How many bytes `<pad>` in the body stands for.
    #[serde(default)]
    pad: usize,
    status: u16,
    json: Option<Value>,
    #[serde(default)]
    has_headers: Vec<String>,
    /// Steps with the same number get the same `runId`, and no others do.
    run: Option<u32>,
}

#[derive(Debug, Deserialize)]
struct Run {
    model: String,
    agent: String,
    earlier_replies: usize,
    fenced: bool,
    says: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Release {
    path: String,
    agent_id: String,
}

#[test]
fn every_recorded_case_gives_its_result() {
    let lines = include_str!("../../fixtures/conformance.jsonl").lines();
    let cases: Vec<Case> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    check_each(&cases, |case| format!("{}: {}", case.id, case.about), play);
}

fn play(case: &Case) {
    let gateway = gateway_for(case).start();
    let mut run_ids = BTreeMap::new();
    for (number, step) in (1..).zip(&case.steps) {
        let answer = take_step(&gateway, number, step);
        if let Some(run) = step.run {
            assert_eq!(*run_ids.entry(run).or_insert(answer.run_id()), answer.run_id(), "request {number}");
            assert_eq!(run_ids.values().collect::<HashSet<_>>().len(), run_ids.len(), "request {number} is a new run");
        }
    }

    gateway.mock.model.wait_for(case.runs.len());
    gateway.settle();
    let mut left = gateway.mock.model.calls();
    assert_eq!(left.len(), case.runs.len(), "the number of agent runs");
    for run in &case.runs {
        let Some(position) = left.iter().position(|call| is_run(run, call)) else {
            panic!("no run like {run:?} among {:#?}", left.iter().map(Call::turn).collect::<Vec<_>>());
        };
        left.remove(position);
    }

    if let Some(Release { path, agent_id }) = &case.release {
        let wake = json!({ "text": "release", "mode": "now", "agentId": agent_id });
        gateway.send(&Request::post(path, wake).bearer(TOKEN)).assert_status(200);
    }
    for text in &case.wakes {
        let is_heard = || gateway.mock.heartbeat.calls().iter().any(|call| call.turn().contains(text));
        until(&format!("a heartbeat turn with {text:?}"), is_heard);
    }
    for call in [gateway.mock.model.calls(), gateway.mock.heartbeat.calls()].concat() {
        assert_lacks(&call.prompt(), &case.never.iter().map(String::as_str).collect::<Vec<_>>());
    }
}

fn gateway_for(case: &Case) -> Gateway {
    let mut gateway = Gateway::new().config(json!({ "hooks": null, "channels": null })).config(json!({
        "hooks": case.hooks,
        "agents": { "ownership": "explicit", "defaults": { "systemAgent": { "agentId": "main" } } },
    }));
    for agent in ["main", "hooks"] {
        let workspace = gateway.path(&format!("workspace-{agent}"));
        gateway = gateway
            .config(json!({ "agents": { "entries": { agent: { "workspace": workspace } } } }))
            .file(&format!("workspace-{agent}/AGENTS.md"), &format!("You are agent-marker-{agent}.\n"));
    }
    for (name, text) in &case.files {
        gateway.write(name, &text.replace("<services>", "<mock>"));
    }
    gateway.mock.model.answer_with(|call| match call.turn() {
        turn if turn.contains("MOCK_FAIL") => Answer::error(400, "mock refusal"),
        turn if turn.contains("MOCK_SAY") => Answer::says(Mock::REPLY),
        _ => Answer::says("NO_REPLY"),
    });
    case.env.iter().fold(gateway, |gateway, (name, value)| gateway.env(name, value))
}

fn take_step(gateway: &Gateway, number: usize, step: &Step) -> Response {
    let request = Request::new(&step.method, &step.path, step.body.replace("<pad>", &"x".repeat(step.pad)));
    let answer = gateway.send(&step.headers.iter().fold(request, |request, (name, value)| request.header(name, value)));
    assert_eq!(answer.status, step.status, "request {number}: {}", answer.text);
    if let Some(wanted) = &step.json {
        let got = answer.json();
        assert!(holds(wanted, &got), "request {number}: wanted {wanted}, got {got}");
        let says_why = got["error"].as_str().is_some_and(|why| !why.is_empty());
        assert!(wanted["ok"] != false || says_why, "request {number}: a refusal must say why");
    }
    for name in &step.has_headers {
        assert!(answer.headers.contains_key(name), "request {number}: the header {name} is missing");
    }
    answer
}

fn is_run(run: &Run, call: &Call) -> bool {
    let message = if run.fenced { call.fenced() } else { call.turn() };
    call.model() == run.model
        && call.prompt().contains(&format!("agent-marker-{}", run.agent))
        && call.earlier_replies() == run.earlier_replies
        && call.fenced().is_empty() != run.fenced
        && run.says.iter().all(|piece| message.contains(piece))
}

//! `hooks test`: one hook, one made-up event, under a dry run's limits.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, bail};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::output::print_json;
use crate::cli::rules::explain;
use crate::config::Snapshot;
use crate::event::action::session_name;
use crate::event::{Event, Lineage, Provenance, names};
use crate::explain::{Report, sample};
use crate::pipeline::{Engine, Mode, scripts};
use crate::rule::guard::file::CONTEXT_FILES;
use crate::store::Store;

const CONVERSATION: [(&str, &str); 2] =
    [("user", "What is left to do for the release?"), ("assistant", "The changelog and the tag.")];

pub async fn run(
    snapshot: &Snapshot,
    event: Option<String>,
    payload: Option<&Path>,
    json: bool,
) -> anyhow::Result<ExitCode> {
    if let Some((_, why)) = snapshot.load_errors.first_key_value() {
        bail!("the hook does not load: {why}");
    }
    let rules = || snapshot.rules.rules().iter().filter(|rule| rule.id.starts_with("hook:"));
    let first_heard = rules()
        .flat_map(|rule| &rule.events)
        .find_map(|heard| names::built_in().find(|name| names::covers(heard, name)));
    let name = event.or(first_heard.map(str::to_owned)).context("the hook listens for no event that exists")?;
    sample::check_event(&name)?;
    anyhow::ensure!(rules().any(|rule| rule.hears(&name)), "the hook does not listen for `{name}`");
    let folder = tempfile::tempdir()?;
    let mut context = context(snapshot, &name, folder.path())?;
    if let Some(path) = payload {
        let given: serde_json::Map<_, _> =
            serde_json::from_slice(&sample::read_payload(path)?).context("the payload must be a JSON object")?;
        given.into_iter().for_each(|(key, value)| context[key] = value);
    }
    let agent_id = &snapshot.agents.default;
    let event = Event {
        agent_id: Some(agent_id.clone()),
        session_key: Some(session_name(agent_id, "main")),
        ..Event::new(&name, Timestamp::now(), context.into(), Lineage::new(Provenance::OWNER))
    };
    let store = Store::in_memory()?;
    let mut processed = Engine::new(snapshot, &store, Mode::DryRun).submit(event).await?;

    // What the gateway would queue for an event that nobody waits for is run here and now.
    let mut outcomes = Vec::new();
    for firing in &mut processed.plan.firings {
        for action in firing.actions.extract_if(.., |action| action.name() == "js") {
            let crate::event::Action::Js(call) = action else { continue };
            let (event, log) = (&processed.event, &mut processed.script_log);
            let outcome = scripts::handle(snapshot, &firing.rule, &call, event, &event.payload, None, log).await;
            outcomes.push((firing.rule.clone(), outcome));
        }
    }
    let mut report = Report::new(&snapshot.rules, &processed);
    outcomes.into_iter().for_each(|(rule, outcome)| report.add_script_outcome(rule, outcome));
    if json {
        let messages: Vec<_> =
            report.inline.iter().filter(|action| action.kind == "reply").map(|action| &action.fields["text"]).collect();
        let mut shown = json!(report);
        (shown["event"], shown["messages"]) = (json!(name), json!(messages));
        print_json(&shown)?;
    } else {
        explain::print(&name, &report, &snapshot.rules)?;
    }
    Ok(if report.errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The context that the gateway would give, with a short conversation behind it.
fn context(snapshot: &Snapshot, name: &str, scratch: &Path) -> anyhow::Result<Value> {
    let (agent_id, id) = (&snapshot.agents.default, uuid::Uuid::now_v7());
    let workspace = &snapshot.agents.all[agent_id].workspace;
    let key = session_name(agent_id, "main");
    let file = scratch.join(format!("{id}.jsonl"));
    let lines = CONVERSATION.map(|(role, text)| format!("{}\n", crate::agent::session::transcript_line(role, text)));
    std::fs::write(&file, lines.concat())?;
    let entry = json!({ "sessionId": id, "sessionFile": file });
    let said = CONVERSATION[0].1;
    Ok(match name.split_once(':').unwrap_or((name, "")) {
        ("command", action) | ("session", action @ "auto-reset") => json!({
            "action": action, "agentId": agent_id, "workspaceDir": workspace, "sessionKey": key, "sessionId": id, "sessionEntry": entry,
            "previousSessionEntry": entry, "commandSource": "terminal", "senderId": "owner", "reason": (action == "auto-reset").then_some("idle"),
            "transcript": CONVERSATION.map(|(role, text)| json!({ "role": role, "text": text })),
        }),
        ("session", "patch") => {
            json!({ "sessionEntry": entry, "patch": { "key": key, "model": "anthropic/claude-sonnet-5" } })
        }
        ("session", _) => json!({
            "sessionId": id, "messageCount": 40, "tokenCount": 52_000, "compactedCount": 34, "summaryLength": 900, "tokensBefore": 52_000, "tokensAfter": 6000,
        }),
        ("agent", _) => {
            let read = |name| crate::config::read_text(&workspace.join(name)).ok();
            let file = |name| crate::agent::bootstrap_entry(workspace, name, read(name).as_ref());
            json!({
                "workspaceDir": workspace,
                "sessionKey": key,
                "sessionId": id,
                "agentId": agent_id,
                "bootstrapFiles": CONTEXT_FILES.map(file),
            })
        }
        ("gateway", "startup") => {
            json!({ "workspaceDir": workspace, "agents": [{ "id": agent_id, "workspaceDir": workspace }] })
        }
        ("gateway", _) => json!({ "reason": "gateway restarting", "restartExpectedMs": 1500 }),
        ("message", "sent") => {
            json!({
                "to": "1000001",
                "content": CONVERSATION[1].1,
                "success": true,
                "channelId": "telegram",
                "messageId": "8",
            })
        }
        ("message", action) => json!({
            "from": "telegram:1000001", "content": said, "body": said, "bodyForAgent": said, "channelId": "telegram", "conversationId": "1000001",
            "messageId": "7", "timestamp": Timestamp::now().as_millisecond(), "transcript": (action == "transcribed").then_some(said),
            "metadata": { "senderId": "1000001", "senderName": "Owner" },
        }),
        _ => json!({}),
    })
}

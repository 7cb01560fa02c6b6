//! A start, an idle gateway, and the commands that people wait for.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use crate::support::{Server, median, push, scratch, time_command, write_rules};

pub fn run() -> Result<()> {
    let folder = scratch()?;
    let state = folder.path();
    write_rules(
        state,
        &json!({ "use": [{ "preset": "github", "with": { "secret": "for-the-benchmark", "agent": false } }] }),
    )?;
    let starts =
        (0..15).map(|_| Ok(Server::gateway(state)?.start_time.as_secs_f64() * 1e3)).collect::<Result<Vec<_>>>()?;
    let gateway = Server::gateway(state)?;
    std::thread::sleep(Duration::from_secs(3));
    println!(
        "with the github preset: start to first 200 {:.1} ms (the very first {:.1} ms); idle {:.1} MB",
        median(starts.clone()),
        starts[0],
        gateway.memory_mb("VmRSS")?
    );
    drop(gateway);

    let dry_run = ["rules", "test", "--path", "github", "-H", "x-github-event: push", "--payload", "-"];
    println!(
        "rules test, a push through that preset: {:.1} ms",
        time_command(state, &dry_run, &push(8 << 10).to_string(), "pushed")?
    );

    write_rules(state, &json!({ "use": [{ "preset": "guardrails" }] }))?;
    let call = json!({ "hook_event_name": "PreToolUse", "session_id": "1", "tool_name": "Bash", "tool_input": { "command": "git push --force origin main" } }).to_string();
    let gate = || time_command(state, &["hooks", "claude-code"], &call, "deny");
    let (floor, alone) = (time_command(state, &["--version"], "", "openclaw")?, gate()?);
    println!("--version: {floor:.1} ms => a gate call takes {:.2} times that", alone / floor);
    let _gateway = Server::gateway(state)?;
    println!(
        "a Claude Code gate call with the guardrails preset: {alone:.1} ms; {:.1} ms with a gateway to record it",
        gate()?
    );
    Ok(())
}

//! A gate's `consult`: the verdict of a program, a URL or a model. Anything but a clear one is an error.

use serde_json::{Value, json};

use super::side_query;
use crate::effect::{JobContext, exec, http};
use crate::event::call::{CallResult, Consultation};
use crate::event::{Piece, Text};
use crate::lang::value::truncate;
use crate::pattern;

const JUDGE: &str =
    "You judge whether something may go ahead. Begin your reply with ALLOW or DENY, then give your reason in one line.";

pub async fn answer(ctx: JobContext<'_>, agent_id: Option<&str>, consultation: Consultation) -> CallResult {
    let verdict = match consultation {
        Consultation::Exec(command) => {
            let finished = exec::execute(ctx, &command).await?;
            let stated = serde_json::from_str(&finished.stdout).ok().and_then(|said| stated(&said));
            let reason = if finished.stdout.is_empty() { &finished.stderr } else { &finished.stdout };
            match (finished.status.code(), stated) {
                (Some(0), stated) => stated.unwrap_or_else(|| json!({ "allow": true })),
                (Some(1 | 2), Some(stated)) => json!({ "allow": false, "reason": stated["reason"] }),
                (Some(1 | 2), None) if !is_crash(&finished.stderr) => {
                    json!({ "allow": false, "reason": Some(truncate(reason, 500)).filter(|reason| !reason.is_empty()) })
                }
                _ => {
                    let said = truncate(&finished.stderr, 300);
                    return Err(format!("the program ended with {}: {said}", finished.status));
                }
            }
        }
        Consultation::Http(call) => {
            let answered = http::call(ctx, &call).await?;
            stated(&answered.result["output"]).ok_or("the answer is not JSON with `allow`")?
        }
        Consultation::Model { prompt, payload, model } => {
            // What the prompt quotes from the event is among the evidence, and not among the orders.
            let own = |piece: &Piece| {
                if let Piece::Value(_) = piece { Piece::Own("(see below)".into()) } else { piece.clone() }
            };
            let quoted = Vec::from_iter(prompt.values().map(str::to_owned).chain([payload.to_string()]));
            let evidence = Text::outside(quoted.join("\n"));
            let task = prompt.pieces().iter().map(own).collect();
            let query = side_query::SideQuery { preamble: JUDGE, task, evidence: &evidence, must_fit: true };
            let reply = side_query::ask(ctx, agent_id, model.as_deref(), query, &mut Default::default()).await?;
            let found = pattern!(r"(?is)^\W*(allow|deny)\b\W*(.*)").captures(&reply);
            let found = found.ok_or("the model said neither ALLOW nor DENY")?;
            json!({
                "allow": found[1].eq_ignore_ascii_case("allow"),
                "reason": Some(truncate(found[2].trim(), 500)).filter(|reason| !reason.is_empty()),
            })
        }
    };
    Ok(Some(verdict))
}

/// An interpreter that cannot run its script, or whose script throws, ends with the same status as a denial.
fn is_crash(stderr: &str) -> bool {
    pattern!(r"(?m)can't open |[Cc]annot (?:open|find module)|No such file or directory|^Traceback |^SyntaxError|syntax error|^ +at .*:[0-9]+")
        .is_match(stderr)
}

/// `{ allow, reason }`, or a plugin's `{ block, blockReason }`.
fn stated(said: &Value) -> Option<Value> {
    let allow = said["allow"].as_bool().or(said["block"].as_bool().map(|block| !block))?;
    Some(json!({ "allow": allow, "reason": said["reason"].as_str().or(said["blockReason"].as_str()) }))
}

//! The turn that reads a session's pending wakes. A wake is consumed only by a turn that succeeded.

use jiff::Timestamp;
use serde_json::json;

use super::prompt::{Material, Note};
use super::reply::{self, Disposition};
use super::turn::{self, Overrides};
use super::{Turn, context};
use crate::effect::Attempt;
use crate::event::action::{ChatMessage, Heartbeat, session_name};
use crate::event::{Action, Setback, Text};
use crate::store::{Ending, Job, State};

const MOST_WAKES: usize = 256;
const WAKES_TASK: &str = "These notes have come in since your last turn. Tell the owner what they need to know, briefly. \
    Do not repeat what they have been sent already; if that is all there is, reply with exactly NO_REPLY.";
const CHECKLIST_TASK: &str =
    "This is a routine check. Go through the list below. If nothing needs the owner, reply with exactly NO_REPLY.";

pub async fn beat(attempt: Attempt<'_>, beat: &Heartbeat) -> Result<Turn, Setback> {
    let agent = attempt.snapshot.agents.get(&beat.agent_id)?;
    let session = attempt.store.open_session(beat.session.clone(), MOST_WAKES).await?;
    let (opened, now) = (session.wakes.len(), Timestamp::now());
    let (stale, mut pending): (Vec<_>, Vec<_>) = session.wakes.into_iter().partition(|wake| wake.is_expired(now));
    let mut turn = Turn { wakes: stale.into_iter().map(|wake| (wake, Ending::expired())).collect(), ..Turn::default() };
    // After a refusal, halving the wakes finds the one that the model will not take.
    let refusals = pending.first().map_or(0, |oldest| oldest.attempts.min(16));
    pending.truncate((pending.len() >> refusals).max(1));
    let is_main = beat.session == session_name(&beat.agent_id, "main");
    let checklist = context::heartbeat_checklist(&agent.workspace).filter(|_| beat.periodic);

    if pending.is_empty() && checklist.is_none() {
        turn.output = json!({ "skipped": "nothing is pending" });
    } else {
        let own = agent.heartbeat.prompt.clone().filter(|_| beat.periodic);
        let listed = checklist
            .map(|list| format!("{}\n\n{}", own.as_deref().unwrap_or(CHECKLIST_TASK), context::as_text(&[list])));
        let task: Vec<String> =
            listed.or(own).into_iter().chain((!pending.is_empty()).then(|| WAKES_TASK.to_owned())).collect();
        let material = Material {
            preamble: turn::preamble(attempt, &beat.agent_id),
            context: context::as_text(&context::standing_files(&agent.workspace, is_main)),
            history: &session.history,
            task: Text::own(task.join("\n\n")),
            notes: pending.iter().filter_map(note).collect(),
        };
        let overrides = Overrides { model: agent.heartbeat.model.as_deref(), ..Overrides::default() };
        match turn::ask(attempt, agent, overrides, &material).await {
            Ok(answered) => {
                pending.truncate(answered.notes_taken);
                turn.provenance = session.provenance;
                pending.iter().for_each(|wake| turn.provenance.absorb(&wake.spec.lineage.provenance));
                let (disposition, said) = reply::read(&answered.reply.text, true);
                let destination = agent.heartbeat.destination.clone().filter(|_| disposition == Disposition::Visible);
                turn.follow_ups.extend(
                    destination
                        .map(|destination| Action::Send(ChatMessage { destination, text: Text::outside(&said) })),
                );
                turn.output = answered.output(disposition);
                let is_worth_keeping = !pending.is_empty() || disposition == Disposition::Visible;
                turn.exchange =
                    is_worth_keeping.then(|| answered.into_exchange(beat.session.clone(), turn.provenance.clone()));
                turn.wakes.extend(
                    pending
                        .into_iter()
                        .map(|wake| (wake, Ending::Done(json!({ "output": said, "readBy": attempt.job.id })))),
                );
            }
            Err(Setback::Failed(why)) if !pending.is_empty() => {
                let is_culprit = pending.len() == 1;
                let ending = if is_culprit {
                    Ending::Dead { state: State::Failed, why }
                } else {
                    Ending::Retry { due: now, why, counts: true }
                };
                turn.output = json!({ "skipped": "the model refused these wakes" });
                turn.wakes.push((pending.swap_remove(0), ending));
            }
            Err(other) => return Err(other),
        }
    }
    let settled = turn.wakes.iter().filter(|(_, ending)| !matches!(ending, Ending::Retry { .. })).count();
    if settled < opened || opened == MOST_WAKES {
        turn.follow_ups.push(Action::Heartbeat(Heartbeat { periodic: false, ..beat.clone() }));
    }
    Ok(turn)
}

fn note(job: &Job) -> Option<Note<'_>> {
    let Action::Wake(wake) = &job.spec.action else { return None };
    Some(Note { text: &wake.text, is_fenced: wake.text.has_values() })
}

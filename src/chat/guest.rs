//! The one thing that someone other than the owner can do in a chat: answer a question that a flow has put to them.

use jiff::Timestamp;

use super::commands::read_answer;
use crate::effect::chats::is_guests;
use crate::event::action::{Action, plain_recipient};
use crate::pipeline::Pipeline;
use crate::pipeline::flows::job_of;
use crate::store::{self, Extent, FlowDetail};

/// Takes a button's command from this Telegram user, and gives what to tell them. It says nothing of other flows.
pub async fn answer(pipeline: &Pipeline, sender: &str, command: &str) -> store::Result<String> {
    const REFUSAL: &str = "That question is closed, or is not yours to answer.";
    let Some((id, answer @ store::Answer::Button(number, _))) = command.strip_prefix("/answer ").and_then(read_answer)
    else {
        return Ok(REFUSAL.into());
    };
    let snapshot = pipeline.snapshot();
    let is_asked = |FlowDetail { flow, jobs }: FlowDetail| {
        let Action::Send(message) = &job_of(flow.progress.steps.last()?, &jobs)?.spec.action else { return None };
        let to = snapshot.env.fill_in(message.destination.to.as_ref()?).to_string();
        let is_theirs = is_guests(&snapshot, &message.destination) && plain_recipient(&to) == sender;
        (is_theirs && message.question.as_ref()?.number == number).then_some(())
    };
    if pipeline.store.flow_detail(id.clone(), Extent::Whole).await?.and_then(is_asked).is_none() {
        return Ok(REFUSAL.into());
    }
    let answered = pipeline.store.answer_flow(id, answer, Timestamp::now()).await?;
    Ok(answered.map_or(REFUSAL.into(), |choice| format!("Answered: {choice}.")))
}

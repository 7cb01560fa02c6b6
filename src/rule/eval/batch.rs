//! One step on a batch: once for each event, in parts that fit, or once for all. No event is left out.

use std::ops::Range;

use serde_json::{Value, json};

use crate::event::Action;
use crate::event::action::{AgentRun, Destination, SessionMode, session_name};
use crate::event::plan::Fault;
use crate::lang::Scope;
use crate::rule::actions::Effect;
use crate::rule::render::Renderer;

/// What a transform may say of one event, but not of two in one run.
const ADDRESS_KEYS: [&str; 6] = ["kind", "agentId", "deliver", "channel", "to", "allowUnsafeExternalContent"];
const TEXT_KEYS: [&str; 2] = ["message", "text"];

/// A function that gives how many bytes of a run's message its model can read.
pub type MessageRoom<'a> = &'a dyn Fn(&AgentRun) -> usize;
/// A function that renders a step.
pub type Render<'a> = &'a dyn Fn(&mut Renderer) -> Result<Effect, Fault>;
/// Effects, each with the events of the batch that it stands for.
pub type Parts = Vec<(Range<usize>, Effect)>;

/// What the rule's transform returned for one event.
fn overrides<'a>(member: &'a Scope) -> Option<&'a Value> {
    member.vars.get("transform").filter(|_| member.is_transformed)
}

impl Renderer<'_> {
    /// Renders as if the batch had only these events. What a transform wrote for each is joined.
    pub(super) fn with_members<T>(&mut self, members: Range<usize>, work: impl FnOnce(&mut Renderer) -> T) -> T {
        let batch = &self.scope.batch[members];
        let Some(latest) = batch.last() else { return work(self) };
        let mut joined = overrides(latest).cloned();
        for key in TEXT_KEYS {
            let texts: Vec<_> = batch.iter().filter_map(|member| overrides(member)?[key].as_str()).collect();
            if let Some(joined) = joined.as_mut().filter(|_| !texts.is_empty()) {
                joined[key] = json!(texts.join("\n\n"));
            }
        }
        self.with_scope(&Scope { batch, ..self.scope.for_member(latest) }, joined.as_ref(), work)
    }

    /// For `keep: latest`: `@batch` has only the last events that have the latest one's recipient.
    pub(super) fn for_latest(&mut self, render: Render) -> Result<Effect, Fault> {
        let scope = self.scope;
        let Some(latest @ 1..) = scope.batch.len().checked_sub(1) else { return render(self) };
        let destination = self.destination_of(latest, render);
        let other = (0..latest).rfind(|member| self.destination_of(*member, render) != destination);
        let batch = &scope.batch[other.map_or(0, |other| other + 1)..];
        self.with_scope(&Scope { batch, vars: scope.vars.clone(), ..*scope }, self.overrides, render)
    }

    fn with_scope<T>(&mut self, scope: &Scope, overrides: Option<&Value>, work: impl FnOnce(&mut Renderer) -> T) -> T {
        let mut inner = Renderer { scope, overrides, empty: Vec::new(), bytes: 0, pieces: 0, ..*self };
        let result = work(&mut inner);
        self.empty.append(&mut inner.empty);
        self.bytes += inner.bytes;
        self.pieces += inner.pieces;
        result
    }

    /// Where a step would send for this event alone, and which agent, or which lasting session, would read it.
    pub(super) fn destination_of(&mut self, member: usize, render: Render) -> Option<(Option<Destination>, String)> {
        match self.with_members(member..member + 1, render).ok()? {
            Effect::Queue(Action::Agent(run)) => {
                let lasting = run.session_key.filter(|_| run.session_mode == SessionMode::Persistent);
                Some((run.destination, session_name(&run.agent_id, &lasting.unwrap_or_default())))
            }
            Effect::Queue(Action::Wake(wake)) => Some((None, wake.session())),
            Effect::Queue(Action::Send(message)) | Effect::Question(Action::Send(message), _) => {
                Some((Some(message.destination), String::new()))
            }
            _ => None,
        }
    }

    /// For an `agent`, a `wake` or a `send`. Events that are for different recipients are never joined.
    pub(super) fn in_runs(&mut self, render: Render, picks_recipient: bool, room: MessageRoom) -> Result<Parts, Fault> {
        let mut addresses = Vec::new();
        for (index, member) in self.scope.batch.iter().enumerate() {
            let said = overrides(member).unwrap_or(&Value::Null);
            let may_differ = picks_recipient || said.get("sessionKey").or(said.get("sessionMode")).is_some();
            let destination = may_differ.then(|| self.destination_of(index, render)).flatten();
            addresses.push((
                destination,
                ADDRESS_KEYS.map(|key| &said[key]),
                TEXT_KEYS.map(|key| said[key].is_string()),
            ));
        }
        let (mut parts, mut start) = (Vec::new(), 0);
        for alike in addresses.chunk_by(PartialEq::eq) {
            self.fit(start..start + alike.len(), render, room, &mut parts)?;
            start += alike.len();
        }
        Ok(parts)
    }

    /// Halves the events until each run fits its model, or until leaving events out makes no difference.
    fn fit(
        &mut self,
        members: Range<usize>,
        render: Render,
        room: MessageRoom,
        parts: &mut Parts,
    ) -> Result<(), Fault> {
        let size = |effect: &Effect| match effect {
            Effect::Queue(Action::Agent(run)) => run.message.to_string().len(),
            _ => 0,
        };
        let mut effect = self.with_members(members.clone(), render)?;
        let whole = size(&effect);
        if let Effect::Queue(Action::Agent(run)) = &mut effect {
            let (most, latest) = (room(run), members.end - 1..members.end);
            if whole > most && members.len() > 1 && whole > size(&self.with_members(latest, render)?) + most / 10 {
                let middle = members.start.midpoint(members.end);
                self.fit(members.start..middle, render, room, parts)?;
                return self.fit(middle..members.end, render, room, parts);
            }
            run.is_digest = members.len() > 1;
        }
        parts.push((members, effect));
        Ok(())
    }
}

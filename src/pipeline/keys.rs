//! The dedupe keys of a plan, and each piece of work's share in the keys above it.

use std::cell::OnceCell;
use std::time::Duration;

use serde_json::Result;

use crate::event::plan::{Firing, StepPart};
use crate::event::{Event, Plan, Request};
use crate::store::{Claim, DedupeKey, KeyDigest, StoredMember};

const DELIVERY_WINDOW: Duration = Duration::from_secs(7 * 86_400);
const IDEMPOTENCY_WINDOW: Duration = Duration::from_secs(86_400);

pub fn of_delivery(event: &Event) -> Option<DedupeKey> {
    let request = event.request.as_ref().filter(|_| !event.is_replay)?;
    Some(DedupeKey::new(&["delivery", &request.path, request.delivery_id.as_ref()?], DELIVERY_WINDOW))
}

/// `payload_digest` is filled once for all the firings of an event.
pub fn of_firing(root: &Event, firing: &Firing, payload_digest: &OnceCell<String>) -> Result<Vec<DedupeKey>> {
    let mut keys = Vec::new();
    if let Some(Request { path, idempotency_key: Some(key), .. }) = &root.request
        && firing.has_work()
        && !root.is_replay
    {
        // The same key with another message is another run; equal items of one request are not each other's retries.
        let rendered = serde_json::to_string(&(&firing.rule, &firing.item, firing.emitted, &firing.actions))?;
        // A flow or a change to the memory has no rendered action, so its event stands for it.
        let is_rendered = firing.flow.is_none() && firing.memory.is_empty();
        let digest = || hex::encode(DedupeKey::digest(&[&String::from_utf8_lossy(root.payload.json())]));
        let rendered = if is_rendered { rendered } else { rendered + payload_digest.get_or_init(digest).as_str() };
        keys.push(DedupeKey::new(&["idempotency", path, key, &rendered], IDEMPOTENCY_WINDOW));
    }
    keys.extend(of_rule(root, firing));
    Ok(keys)
}

fn of_rule(root: &Event, firing: &Firing) -> Option<DedupeKey> {
    firing.dedupe.as_ref().filter(|_| !root.is_replay).map(|dedupe| DedupeKey {
        value: dedupe.value.as_ref().map(|value| DedupeKey::digest(&[value])),
        is_sliding: true,
        ..DedupeKey::new(&["rule", &firing.key, &dedupe.key], dedupe.window)
    })
}

/// The keys above one place in a plan. An `Idempotency-Key` is not among them, and so is never freed.
#[derive(Clone, Default)]
pub struct KeyScope {
    /// Each key with its lifetime, and a digest of the path from it to here.
    keys: Vec<(KeyDigest, Duration, KeyDigest)>,
    /// Those of the held events that this place stands for.
    inherited: Vec<Claim>,
}

impl KeyScope {
    fn with(mut self, key: Option<&DedupeKey>) -> Self {
        let start = |key: &DedupeKey| {
            DedupeKey::digest(&[&hex::encode(key.key), &key.value.map(hex::encode).unwrap_or_default()])
        };
        self.keys.extend(key.map(|key| (key.key, key.lifetime, start(key))));
        self
    }

    fn below(mut self, name: &str, number: Option<usize>) -> Self {
        for (.., path) in &mut self.keys {
            *path = DedupeKey::digest(&[&hex::encode(*path), name, &format!("{number:?}")]);
        }
        self
    }

    pub fn claims(&self) -> Vec<Claim> {
        let claim = |(key, lifetime, path): &(_, Duration, _)| Claim {
            marker: hex::encode(path),
            seconds: lifetime.as_secs(),
            is_one_of_many: false,
            under: Some(*key),
        };
        self.keys.iter().map(claim).chain(self.inherited.iter().cloned()).collect()
    }
}

/// The keys above each firing of a plan.
pub struct Claims<'a> {
    plan: &'a Plan,
    root: KeyScope,
    /// For a group that fires, its events. Its first firing is theirs.
    members: &'a [StoredMember],
    firings: Vec<KeyScope>,
    pub payload_digest: OnceCell<String>,
}

impl<'a> Claims<'a> {
    pub fn new(root: &Event, plan: &'a Plan, delivery: Option<&DedupeKey>, members: &'a [StoredMember]) -> Self {
        let above = KeyScope::default().with(delivery);
        let mut claims = Self { plan, root: above, members, firings: Vec::new(), payload_digest: OnceCell::new() };
        for (position, firing) in plan.firings.iter().enumerate() {
            let above = claims.of_rule(firing.emitted, &firing.rule, firing.item.as_ref().map(|item| item.index));
            let own = of_rule(root, firing).filter(|_| position > 0 || members.is_empty());
            claims.firings.push(above.with(own.as_ref()));
        }
        claims
    }

    /// Without the rule's own key. It also serves a rule that erred, and so has no firing.
    pub fn of_rule(&self, emitted: Option<usize>, rule: &str, item: Option<usize>) -> KeyScope {
        let emitted = emitted.map(|position| &self.plan.emitted[position]);
        let of_event = emitted.map(|made| made.by.map(|by| self.of_step(by, &made.part)).unwrap_or_default());
        of_event.unwrap_or_else(|| self.root.clone()).below(rule, item)
    }

    pub fn of_firing(&self, firing: usize) -> &KeyScope {
        &self.firings[firing]
    }

    pub fn of_step(&self, firing: usize, part: &StepPart) -> KeyScope {
        let mut above = self.firings[firing].clone().below("step", Some(part.step));
        let members = self.members.get(part.members.clone()).filter(|_| firing == 0).unwrap_or_default();
        let inherited = members.iter().flat_map(|member| member.spec.claims_for(part.step));
        above.inherited.extend(inherited.map(|claim| Claim { is_one_of_many: members.len() > 1, ..claim.clone() }));
        above
    }
}

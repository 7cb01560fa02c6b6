//! `absent`: a clock that has run out becomes an event for its rule alone.

use jiff::Timestamp;
use serde_json::json;

use super::commit::{self, Terms};
use super::{Engine, Processed};
use crate::event::frame::{Bindings, Frame};
use crate::event::{Event, Lineage, Provenance, names};
use crate::store::{self, StoreError, Trouble, TroubleKind, Watch, WatchTerms};

impl Engine<'_> {
    pub fn watch_terms(self) -> Vec<WatchTerms> {
        let file = self.stubs.and_then(|stubs| stubs.file.as_ref());
        let is_on = |rule: &&crate::rule::Rule| rule.is_enabled && file.is_none_or(|file| rule.span.file.name == *file);
        let watching = self.rules.rules().iter().filter(is_on).filter_map(|rule| Some((rule, rule.absent.as_ref()?)));
        watching
            .map(|(rule, absent)| WatchTerms {
                rule: rule.key.clone(),
                period: absent.period,
                keys: absent.keys.clone(),
            })
            .collect()
    }

    /// `None` if its rule is gone, or an event has started the clock anew.
    pub async fn fire_watch(self, watch: Watch, now: Timestamp) -> store::Result<Option<Processed>> {
        let watching = self.rules.by_key(&watch.rule).filter(|rule| rule.is_enabled);
        let Some((rule, absent)) = watching.and_then(|rule| Some((rule, rule.absent.as_ref()?))) else {
            return self.store.fire_watch(watch, false, None).await.map(|_| None);
        };
        let (last, is_damaged) = match self.frames(watch.frame.as_slice()).await {
            Err(StoreError::Refused(_) | StoreError::Unreadable(_)) => (None, true),
            frames => (frames?.pop(), watch.is_damaged),
        };
        // The silence matters more than its details.
        if is_damaged {
            let why = format!("the silence of `{}` is told without its last event, whose record is damaged", watch.key);
            self.store.note_trouble(Trouble::new(TroubleKind::Error, &rule.id, &why, None), now).await?;
        }
        let (payload, mut lineage, mut bindings) = match &last {
            Some(last) => (last.payload.clone(), last.event.lineage.clone(), last.bindings.clone()),
            None => (json!({}).into(), Lineage::new(Provenance::OWNER), Bindings::default()),
        };
        lineage.root = lineage.root.or(last.map(|last| last.event.id));
        bindings.recalled.iter().for_each(|recalled| lineage.provenance.absorb(recalled));
        bindings.vars["absent"] = json!({ "key": watch.key, "since": watch.since });
        let event = Event::new(names::ABSENT, now, serde_json::Value::clone(&payload).into(), lineage);
        let frame = Frame { event: event.clone(), payload, item: None, bindings };
        let (plan, script_log) =
            self.answered(&event, false, |results| self.rules.fire_absent(rule, &frame, results)).await?;
        let commit = commit::build(
            &event,
            &plan,
            Terms { status: 200, is_stored: false, delivery: None, members: &[], engine: self },
        )?;
        let is_kept = absent.keys.contains(&watch.key);
        let receipt = self.store.fire_watch(watch, is_kept, Some(commit)).await?;
        Ok(receipt.map(|receipt| Processed { event, plan, status: 200, receipt, script_log }))
    }
}

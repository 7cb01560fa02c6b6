//! Payloads as a `forEach` rule saw them.

use std::sync::Arc;

use serde::de::DeserializeSeed;
use serde_json::Value;

use crate::event::frame::{Bindings, Frame};
use crate::event::json::memory_of;
use crate::event::plan::Item;
use crate::event::{Event, Payload, Selection};
use crate::lang::FieldPath;
use crate::lang::path::child;
use crate::store::StoredMember;

/// The memory that the payloads of one firing may take. Each item has its own copy of what stands beside its list.
pub const MAX_BATCH_BYTES: usize = 128 << 20;

/// Those of as many whole events as fit that memory, which may be none. With `read`, they get only those fields.
pub fn frames(members: &[StoredMember], read: Option<&Selection>) -> Vec<Frame> {
    let (mut frames, mut bytes) = (Vec::new(), 0);
    for items in members.chunk_by(|one, next| one.event.id == next.event.id) {
        let StoredMember { event, spec, .. } = &items[0];
        let list = spec.item.as_ref().map(|item| FieldPath::parse(&item.field).unwrap_or_default());
        let shared = match (&list, read) {
            (None, None) => event.payload.tree().clone(),
            (None, Some(read)) if read.is_whole() => event.payload.tree().clone(),
            (None, Some(read)) => {
                Payload::parse_selected(event.payload.bytes(), read).as_ref().unwrap_or(&event.payload).view().clone()
            }
            (Some(list), _) => {
                bytes += memory_of_whole(event, &frames);
                let beside = copy(event.payload.tree(), &list.0, usize::MAX);
                Arc::new(read.and_then(|read| read.deserialize(&beside).ok()).unwrap_or(beside))
            }
        };
        bytes += memory_of(&shared) * items.len();
        if bytes > MAX_BATCH_BYTES && frames.len() + items.len() > 1 {
            break;
        }
        for StoredMember { spec, .. } in items {
            let mut payload = shared.clone();
            if let Some((list, item)) = list.as_ref().zip(spec.item.as_ref())
                && let Some((place, all)) =
                    list.get_mut(Arc::make_mut(&mut payload)).zip(list.get(event.payload.tree()))
            {
                *place = copy(&all, &[], item.index);
            }
            frames.push(Frame {
                event: event.clone(),
                payload,
                item: spec.item.clone(),
                bindings: spec.bindings.clone(),
            });
        }
    }
    frames
}

/// The first event's tree is needed however its items fire, so only those of the others count.
fn memory_of_whole(event: &Event, earlier: &[Frame]) -> usize {
    if earlier.is_empty() { 0 } else { event.payload.weight() }
}

pub fn frame(event: Event, item: &Option<Item>, bindings: &Bindings) -> Frame {
    let payload = item.as_ref().map_or_else(|| event.payload.tree().clone(), |item| narrow(&event, item).into());
    Frame { event, payload, item: item.clone(), bindings: bindings.clone() }
}

/// The payload with only this item in its list. The other items are never copied.
pub fn narrow(event: &Event, item: &Item) -> Value {
    copy(event.payload.tree(), &FieldPath::parse(&item.field).unwrap_or_default().0, item.index)
}

fn copy(value: &Value, path: &[String], index: usize) -> Value {
    let Some((key, rest)) = path.split_first() else {
        return value.as_array().map_or_else(|| value.clone(), |items| items.get(index).cloned().into_iter().collect());
    };
    let next = child(value, key);
    let part = |part: &Value| {
        if next.is_some_and(|next| std::ptr::eq(next, part)) { copy(part, rest, index) } else { part.clone() }
    };
    match value {
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), part(field))).collect(),
        Value::Array(items) => items.iter().map(part).collect(),
        other => other.clone(),
    }
}

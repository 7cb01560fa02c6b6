use serde_json::Value;

use crate::event::frame::{Bindings, Frame};
use crate::event::plan::Item;
use crate::event::{Event, EventId};
use crate::lang::FieldPath;

/// A source of payloads as a `forEach` rule saw them. Items of one event in a row cost one copy of its list.
#[derive(Default)]
pub struct ItemPayloads(Option<(EventId, Value, Vec<Value>)>);

impl ItemPayloads {
    pub fn frame(&mut self, event: Event, item: &Option<Item>, bindings: &Bindings) -> Frame {
        let payload =
            item.as_ref().map_or_else(|| event.payload.tree().clone(), |item| self.narrow(&event, item).into());
        Frame { event, payload, item: item.clone(), bindings: bindings.clone() }
    }
    pub fn narrow(&mut self, event: &Event, item: &Item) -> Value {
        let path = FieldPath::parse(&item.field).unwrap_or_default();
        self.0.take_if(|(known, ..)| *known != event.id);
        let (_, without_items, items) = self.0.get_or_insert_with(|| {
            let mut payload = Value::clone(event.payload.tree());
            let items =
                path.get_mut(&mut payload).and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
            (event.id, payload, items)
        });
        let mut payload = without_items.clone();
        if let Some(Value::Array(list)) = path.get_mut(&mut payload) {
            list.extend(items.get(item.index).cloned());
        }
        payload
    }
}

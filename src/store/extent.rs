//! How much of the jobs a reader gets. A page of fifty whole ones could take a gigabyte.

use serde_json::Value;

/// A stored text of up to this size is always read whole.
pub const WHOLE_BYTES: usize = 64 << 10;
/// About how much of a larger one is kept.
const KEPT_BYTES: usize = 16 << 10;
/// However little room is left, ids and the structure around the texts survive.
const MIN_TEXT_BYTES: usize = 300;
const MIN_ITEMS: usize = 8;
const MIN_FIELDS: usize = 40;
const VALUE_BYTES: usize = 16;

/// How a job is read.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Extent {
    #[default]
    Whole,
    /// For lists and pages: large texts and lists are cut.
    Brief,
}

/// The start of a large value.
pub fn shortened(mut value: Value) -> Value {
    shorten(&mut value, &mut { KEPT_BYTES });
    value
}

fn shorten(value: &mut Value, room: &mut usize) {
    *room = room.saturating_sub(VALUE_BYTES);
    let mut position = 0;
    let mut keep = |part: &mut Value, least: usize| {
        position += 1;
        let is_kept = *room > 0 || position <= least;
        if is_kept {
            shorten(part, room);
        }
        is_kept
    };
    match value {
        Value::Array(items) => {
            *items =
                std::mem::take(items).into_iter().map_while(|mut it| keep(&mut it, MIN_ITEMS).then_some(it)).collect();
            items.shrink_to_fit();
        }
        Value::Object(fields) => {
            let kept = |(name, mut field)| keep(&mut field, MIN_FIELDS).then_some((name, field));
            *fields = std::mem::take(fields).into_iter().map_while(kept).collect();
        }
        Value::String(text) => {
            let most = MIN_TEXT_BYTES.max(*room);
            if text.len() > most {
                *text = format!("{}\n[cut]", &text[..text.floor_char_boundary(most)]);
            }
            *room = room.saturating_sub(text.len());
        }
        _ => {}
    }
}

//! Boa tries a pattern at every position of a text, also one that can match only at the first. A lexer is then quadratic.

use std::cell::RefCell;
use std::collections::HashMap;

use boa_engine::object::builtins::JsRegExp;
use boa_engine::{Context, JsObject, JsResult, JsString, js_string};

const MAX_PROBES: usize = 512;

thread_local! {
    /// For each pattern that is bound to one position: the same, with an empty last alternative that ends the search.
    static PROBES: RefCell<HashMap<(String, String), Option<JsObject>>> = RefCell::default();
}

/// Whether each of its alternatives starts with `^`.
fn is_anchored(source: &str) -> bool {
    let (mut letters, mut depth, mut is_in_class) = (source.chars().peekable(), 0, false);
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => drop(letters.next()),
            '[' | ']' => is_in_class = letter == '[',
            _ if is_in_class => {}
            '(' => depth += 1,
            ')' => depth -= 1,
            '|' if depth == 0 && letters.peek() != Some(&'^') => return false,
            _ => {}
        }
    }
    source.starts_with('^')
}

/// Whether the pattern is bound to one position, and does not match there. `exec` is the engine's own.
pub fn misses(pattern: &JsRegExp, text: &JsString, exec: &JsObject, context: &mut Context) -> JsResult<bool> {
    let key = (pattern.source(context)?, pattern.flags(context)?);
    let (source, flags) = &key;
    let is_sticky = flags.contains('y');
    let probe = match PROBES.with_borrow(|probes| probes.get(&key).cloned()) {
        Some(known) => known,
        None => {
            let is_bound = is_sticky || !flags.contains(['m', 'g', 'v']) && is_anchored(source);
            let arguments = [JsString::from(format!("(?:{source})|()")).into(), JsString::from(&**flags).into()];
            let constructor = context.intrinsics().constructors().regexp().constructor();
            let probe = is_bound.then(|| constructor.construct(&arguments, None, context)).transpose()?;
            PROBES.with_borrow_mut(|probes| {
                if probes.len() >= MAX_PROBES {
                    probes.clear();
                }
                probes.insert(key.clone(), probe.clone());
            });
            probe
        }
    };
    let Some(probe) = probe else { return Ok(false) };
    probe.set(js_string!("lastIndex"), pattern.get(js_string!("lastIndex"), context)?, true, context)?;
    let Some(found) = exec.call(&probe.into(), &[text.clone().into()], context)?.as_object() else { return Ok(false) };
    let last = found.get(js_string!("length"), context)?.to_u32(context)? - 1;
    let has_missed = !found.get(last, context)?.is_undefined();
    if has_missed && is_sticky {
        pattern.set(js_string!("lastIndex"), 0, true, context)?;
    }
    Ok(has_missed)
}

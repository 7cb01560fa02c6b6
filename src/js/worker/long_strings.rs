//! Linear-time string methods. Boa's are quadratic, which turns splitting a long transcript into seconds.
//!
//! Each takes only long strings with ordinary arguments, and leaves the rest to the method that it replaces.

use std::cell::{Cell, RefCell};

use boa_engine::builtins::regexp::RegExp;
use boa_engine::object::FunctionObjectBuilder;
use boa_engine::object::builtins::{JsArray, JsRegExp};
use boa_engine::string::{JsStr, JsStrVariant};
use boa_engine::{Context, JsArgs, JsObject, JsResult, JsString, JsValue, NativeFunction, js_string};

const LONG: usize = 256;

/// Takes the receiver, the arguments and the replaced method. `None` leaves the call to that method.
type Shortcut = fn(&JsValue, &[JsValue], &JsObject, &mut Context) -> JsResult<Option<JsValue>>;

thread_local! {
    /// The last Latin-1 strings that were searched, each with the same in UTF-16. The latest is first.
    static WIDENED: RefCell<Vec<(JsString, JsString)>> = RefCell::default();
    /// The bytes of the copies made since the last collection. Boa does not count strings, and a match holds its text.
    static COPIED: Cell<usize> = const { Cell::new(0) };
}

const MAX_WIDENED: usize = 4;
const MAX_COPIED: usize = 32 << 20;

pub fn install(context: &mut Context) -> JsResult<()> {
    let constructors = context.intrinsics().constructors();
    let (string, regexp) = (constructors.string().prototype(), constructors.regexp().prototype());
    replace(&string, "split", split, context)?;
    replace(&string, "indexOf", index_of, context)?;
    replace(&string, "replaceAll", replace_all, context)?;
    replace(&regexp, "exec", exec, context)
}

fn replace(prototype: &JsObject, name: &str, shortcut: Shortcut, context: &mut Context) -> JsResult<()> {
    let original = prototype.get(JsString::from(name), context)?.to_object(context)?;
    let method = NativeFunction::from_copy_closure_with_captures(
        move |this, arguments, original, context| match shortcut(this, arguments, original, context)? {
            Some(result) => Ok(result),
            None => original.call(this, arguments, context),
        },
        original,
    );
    let method = FunctionObjectBuilder::new(context.realm(), method).name(name).build();
    prototype.set(JsString::from(name), method, true, context).map(drop)
}

fn long(value: &JsValue) -> Option<JsString> {
    value.as_string().filter(|text| text.len() >= LONG)
}

fn needle(value: &JsValue) -> Option<Vec<u16>> {
    value.as_string().filter(|text| !text.is_empty()).map(|text| text.to_vec())
}

fn find(text: &JsString, needle: &[u16], from: usize) -> Option<usize> {
    fn search<U: Copy + Into<u16>>(units: &[U], needle: &[u16]) -> Option<usize> {
        let first = *needle.first()?;
        let matches = |window: &[U]| window.iter().zip(needle).all(|(unit, wanted)| (*unit).into() == *wanted);
        units.windows(needle.len()).position(|window| window[0].into() == first && matches(window))
    }
    let offset = match text.variant() {
        JsStrVariant::Latin1(units) => search(units.get(from..)?, needle),
        JsStrVariant::Utf16(units) => search(units.get(from..)?, needle),
    };
    offset.map(|offset| from + offset)
}

/// The piece after the first `most` is all the rest.
fn pieces(text: &JsString, separator: &[u16], most: usize) -> Vec<JsString> {
    let mut pieces = Vec::new();
    let mut start = 0;
    while pieces.len() < most
        && let Some(end) = find(text, separator, start)
    {
        pieces.push(text.get_expect(start..end));
        start = end + separator.len();
    }
    pieces.push(text.get_expect(start..text.len()));
    pieces
}

fn index_of(this: &JsValue, arguments: &[JsValue], _: &JsObject, _: &mut Context) -> JsResult<Option<JsValue>> {
    let found = || {
        let (text, from) = (long(this)?, arguments.get(1)?.as_number()?);
        Some(find(&text, &needle(arguments.first()?)?, from as usize).map_or(JsValue::from(-1), JsValue::from))
    };
    Ok(found())
}

fn replace_all(this: &JsValue, arguments: &[JsValue], _: &JsObject, _: &mut Context) -> JsResult<Option<JsValue>> {
    let replaced = || {
        let (text, replacement) = (long(this)?, arguments.get(1)?.as_string().filter(|text| !text.contains(b'$'))?);
        let pieces = pieces(&text, &needle(arguments.first()?)?, usize::MAX);
        let joined: Vec<JsStr<'_>> = pieces.iter().flat_map(|piece| [replacement.as_str(), piece.as_str()]).collect();
        Some(JsString::concat_array(joined.get(1..)?).into())
    };
    Ok(replaced())
}

fn split(this: &JsValue, arguments: &[JsValue], _: &JsObject, context: &mut Context) -> JsResult<Option<JsValue>> {
    let Some(text) = long(this) else { return Ok(None) };
    let separator = arguments.get_or_undefined(0);
    let limit =
        arguments.get(1).filter(|limit| !limit.is_undefined()).map_or(Ok(u32::MAX), |limit| limit.to_u32(context))?
            as usize;
    let mut items = if let Some(separator) = needle(separator) {
        pieces(&text, &separator, limit).into_iter().map(JsValue::from).collect()
    } else if let Some(pattern) = separator.as_object().filter(JsObject::is::<RegExp>) {
        split_at_matches(&text, &JsRegExp::from_object(pattern)?, context)?
    } else {
        return Ok(None);
    };
    items.truncate(limit);
    Ok(Some(JsArray::from_iter(items, context).into()))
}

/// Searches forward once for each separator. Boa searches the rest of the text anew from every position.
fn split_at_matches(text: &JsString, pattern: &JsRegExp, context: &mut Context) -> JsResult<Vec<JsValue>> {
    let flags = pattern.flags(context)?.replace(['g', 'y'], "") + "g";
    let constructor = context.intrinsics().constructors().regexp().constructor();
    let searcher = constructor.construct(&[pattern.clone().into(), JsString::from(&*flags).into()], None, context)?;
    let exec = searcher.get(js_string!("exec"), context)?.to_object(context)?;
    let mut items = Vec::new();
    let mut start = 0;
    while let Some(found) = exec.call(&searcher.clone().into(), &[text.clone().into()], context)?.as_object() {
        let at = found.get(js_string!("index"), context)?.to_u32(context)? as usize;
        let end = searcher.get(js_string!("lastIndex"), context)?.to_u32(context)? as usize;
        if at >= text.len() {
            break;
        }
        // An empty match where a piece starts separates nothing.
        if end == start {
            let step = if flags.contains(['u', 'v']) { text.code_point_at(at).code_unit_count() } else { 1 };
            searcher.set(js_string!("lastIndex"), at + step, true, context)?;
            continue;
        }
        items.push(text.get_expect(start..at).into());
        for group in 1..found.get(js_string!("length"), context)?.to_u32(context)? {
            items.push(found.get(group, context)?);
        }
        start = end;
    }
    items.push(text.get_expect(start..text.len()).into());
    Ok(items)
}

fn exec(
    this: &JsValue,
    arguments: &[JsValue],
    original: &JsObject,
    context: &mut Context,
) -> JsResult<Option<JsValue>> {
    let Some(text) = long(arguments.get_or_undefined(0)).map(widened) else { return Ok(None) };
    if let Some(pattern) = this.as_object().filter(|it| text.len() >= 8 * LONG && it.is::<RegExp>())
        && super::anchored::misses(&JsRegExp::from_object(pattern)?, &text, original, context)?
    {
        return Ok(Some(JsValue::null()));
    }
    original.call(this, &[text.into()], context).map(Some)
}

/// Boa copies a Latin-1 string to UTF-16 for every match. Here that is done once for all the matches in it and in its
/// slices, which is how a lexer goes through a text.
fn widened(text: JsString) -> JsString {
    let JsStrVariant::Latin1(units) = text.variant() else { return text };
    let slice_of = |(narrow, wide): &(JsString, JsString)| {
        let JsStrVariant::Latin1(kept) = narrow.variant() else { return None };
        let start = units.as_ptr().addr().checked_sub(kept.as_ptr().addr())?;
        (start + units.len() <= kept.len()).then(|| wide.slice(start, start + units.len()))
    };
    let wide = WIDENED.with_borrow_mut(|widened| {
        match widened.iter().enumerate().find_map(|(at, pair)| Some((at, slice_of(pair)?))) {
            Some((at, wide)) => {
                widened[..=at].rotate_right(1);
                wide
            }
            None => {
                let wide = JsString::from(JsStr::utf16(&text.to_vec()));
                widened.insert(0, (text.clone(), wide.clone()));
                widened.truncate(MAX_WIDENED);
                COPIED.set(COPIED.get() + 2 * units.len());
                wide
            }
        }
    });
    if COPIED.get() > MAX_COPIED {
        COPIED.set(0);
        boa_gc::force_collect();
    }
    wide
}

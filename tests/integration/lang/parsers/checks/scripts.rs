//! What reads Rhai and JavaScript, and JSON for them.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use openclaw::parsers;

/// Reading Rhai for its fields, and making plain text of HTML, end without a panic.
pub fn rhai(text: &str) {
    openclaw::lang::script::select(text, &mut Default::default());
    openclaw::lang::html::plain_text(text);
}

/// `JSON.parse` takes what serde does. That one also refuses half a surrogate pair, a huge number and great depth.
pub fn json(text: &str) {
    thread_local! {
        static CONTEXT: ManuallyDrop<RefCell<boa_engine::Context>> = ManuallyDrop::default();
    }
    let parsed = CONTEXT.with(|context| parsers::json::parse(&text.into(), &mut context.borrow_mut()));
    match serde_json::from_str::<serde_json::Value>(text) {
        Ok(serde_json::Value::String(expected)) => assert_eq!(parsed.unwrap().as_string(), Some(expected.into())),
        Ok(serde_json::Value::Number(expected)) => assert_eq!(parsed.unwrap().as_number(), expected.as_f64()),
        Ok(_) => assert!(parsed.is_ok()),
        Err(_) => assert!(parsed.is_err() || serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()),
    }
}

/// What is rewritten for Boa is still JavaScript.
pub fn javascript(text: &str) {
    let compile = |text: &str| parsers::compile::compile("a.mjs".as_ref(), text).map(|compiled| compiled.code);
    if let Ok(code) = compile(text) {
        assert!(compile(&code).is_ok(), "{code}");
    }
}

//! Rhai's comparisons and arithmetic, for payloads that spell numbers and times as text.

use std::any::TypeId;
use std::cmp::Ordering;

use jiff::SignedDuration;
use rhai::{Dynamic, Engine, EvalAltResult, ImmutableString, NativeCallContext};
use serde_json::Value;

use super::lazy;
use crate::lang::value::{abbreviated, compare, instant, number};

type Outcome = Result<Dynamic, Box<EvalAltResult>>;

pub fn register(engine: &mut Engine) {
    engine.set_fast_operators(false);
    register_order(engine);
    register_arithmetic(engine);
}

/// The types of two operands of which one is a text.
fn pairs_with_text() -> [[TypeId; 2]; 5] {
    let (text, whole, fraction) = (TypeId::of::<ImmutableString>(), TypeId::of::<i64>(), TypeId::of::<f64>());
    [[text, text], [text, whole], [text, fraction], [whole, text], [fraction, text]]
}

/// Rhai's own order of two numbers is already that of [`compare`].
fn register_order(engine: &mut Engine) {
    let (any, flag, object) = (TypeId::of::<Dynamic>(), TypeId::of::<bool>(), TypeId::of::<lazy::Object>());
    let orders: [(_, fn(_) -> _); 4] =
        [("<", Ordering::is_lt), ("<=", Ordering::is_le), (">", Ordering::is_gt), (">=", Ordering::is_ge)];
    for types in pairs_with_text().into_iter().chain([[flag, flag], [object, any], [any, object]]) {
        for (operator, holds) in orders {
            engine.register_raw_fn(operator, types, move |_, args| {
                Ok(compare(&lazy::to_json(args[0])?, &lazy::to_json(args[1])?).is_some_and(holds))
            });
        }
    }
    for types in pairs_with_text() {
        for (name, first_wins) in [("min", Ordering::Less), ("max", Ordering::Greater)] {
            engine.register_raw_fn(name, types, move |_, args| -> Outcome {
                let (left, right) = (lazy::to_json(args[0])?, lazy::to_json(args[1])?);
                let order = compare(&left, &right).ok_or_else(|| refusal(name, &left, &right, "they have no order"))?;
                Ok(args[usize::from(order != first_wins)].clone())
            });
        }
    }
}

fn register_arithmetic(engine: &mut Engine) {
    // JSON has one kind of number.
    engine.register_fn("/", |left: i64, right: i64| match left.checked_rem(right) {
        Some(0) => Dynamic::from(left / right),
        Some(_) => Dynamic::from(left as f64 / right as f64),
        None => Dynamic::UNIT,
    });
    for operator in ["+", "-", "*", "/", "%", "**"] {
        // A sum with a missing field is missing.
        engine
            .register_fn(operator, |_: (), _: ()| ())
            .register_fn(operator, |_: (), _: i64| ())
            .register_fn(operator, |_: i64, _: ()| ());
        engine.register_fn(operator, |_: (), _: f64| ()).register_fn(operator, |_: f64, _: ()| ());
        // `+` joins texts: a field cannot be told from a literal, and `"+49" + 5` must not be 54.
        if operator != "+" {
            for types in pairs_with_text() {
                engine.register_raw_fn(operator, types, move |context, args| {
                    with_text(&context, operator, args[0], args[1])
                });
            }
            engine.register_fn(operator, |_: (), _: &str| ()).register_fn(operator, |_: &str, _: ()| ());
        }
    }
    engine.register_fn("+", |text: &str, amount: i64| add_to_text(text, amount as f64, amount.into()));
    engine.register_fn("+", |text: &str, amount: f64| add_to_text(text, amount, amount.into()));
    // Rhai's own would cut the one text out of the other.
    engine.register_fn("-=", |_: &mut ImmutableString, _: &str| -> Result<(), Box<EvalAltResult>> {
        Err("`-=` cannot change a text: write `a = a - b`".into())
    });
}

/// Arithmetic in which an operand is a text.
fn with_text(context: &NativeCallContext, operator: &str, first: &Dynamic, second: &Dynamic) -> Outcome {
    let (left, right) = (lazy::to_json(first)?, lazy::to_json(second)?);
    if let (Some(left), Some(right)) = (operand(&left), operand(&right)) {
        return context.call_native_fn(operator, (left, right));
    }
    let result = if operator == "-" { subtract_from_time(&left, &right) } else { None };
    result.ok_or_else(|| refusal(operator, &left, &right, "it takes numbers, or subtracts from a time with a zone"))
}

/// Nobody means to join a number to a time, so that moves it on by seconds.
fn add_to_text(text: &str, seconds: f64, written: Dynamic) -> Dynamic {
    let later = text.contains(':').then(|| subtract_from_time(&text.into(), &(-seconds).into())).flatten();
    later.unwrap_or_else(|| format!("{text}{written}").into())
}

fn operand(value: &Value) -> Option<Dynamic> {
    let number = number(value)?;
    number.as_i64().map(Dynamic::from).or_else(|| number.as_f64().map(Dynamic::from))
}

/// The seconds between two times, or a time moved back by seconds.
fn subtract_from_time(left: &Value, right: &Value) -> Option<Dynamic> {
    let time = instant(left)?;
    if let Some(earlier) = instant(right) {
        return Some(time.duration_since(earlier).as_secs_f64().into());
    }
    let by = SignedDuration::try_from_secs_f64(-number(right)?.as_f64()?).ok()?;
    Some(format!("{:.3}", time.checked_add(by).ok()?).into())
}

fn refusal(operator: &str, left: &Value, right: &Value, why: &str) -> Box<EvalAltResult> {
    format!("`{operator}` cannot take {} and {}: {why}", abbreviated(left), abbreviated(right)).into()
}

//! `JSON.parse`. Boa's compiles the text as a script, which is slow and keeps every string in it for ever.
//!
//! serde_json cannot stand in: it rejects lone surrogates, which JavaScript strings may hold.

use boa_engine::object::builtins::JsArray;
use boa_engine::property::PropertyDescriptor;
use boa_engine::string::{JsStr, JsStrVariant};
use boa_engine::{Context, JsError, JsObject, JsResult, JsString, JsValue, js_error};

const MAX_DEPTH: usize = 2000;

pub fn parse(text: &JsString, context: &mut Context) -> JsResult<JsValue> {
    match text.as_str().variant() {
        JsStrVariant::Latin1(units) => Parser { units, at: 0, context }.document(),
        JsStrVariant::Utf16(units) => Parser { units, at: 0, context }.document(),
    }
}

trait CodeUnit: Copy + Into<u16> {
    fn string(units: &[Self]) -> JsString;
}

impl CodeUnit for u8 {
    fn string(units: &[u8]) -> JsString {
        JsStr::latin1(units).into()
    }
}

impl CodeUnit for u16 {
    fn string(units: &[u16]) -> JsString {
        JsStr::utf16(units).into()
    }
}

struct Parser<'a, U> {
    units: &'a [U],
    at: usize,
    context: &'a mut Context,
}

impl<U: CodeUnit> Parser<'_, U> {
    fn document(mut self) -> JsResult<JsValue> {
        let value = self.value(0)?;
        self.skip_space();
        if self.at < self.units.len() { Err(self.unexpected()) } else { Ok(value) }
    }

    /// The next unit. All that are beyond Latin-1 look alike, since none has a meaning in the grammar.
    fn peek(&self) -> Option<u8> {
        self.units.get(self.at).map(|unit| u8::try_from((*unit).into()).unwrap_or(u8::MAX))
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) -> usize {
        let start = self.at;
        while self.peek().is_some_and(&wanted) {
            self.at += 1;
        }
        self.at - start
    }

    fn skip_space(&mut self) {
        self.skip_while(|unit| matches!(unit, b' ' | b'\n' | b'\r' | b'\t'));
    }

    fn take(&mut self, unit: u8) -> bool {
        let found = self.peek() == Some(unit);
        self.at += usize::from(found);
        found
    }

    fn take_after_space(&mut self, unit: u8) -> bool {
        self.skip_space();
        self.take(unit)
    }

    fn require(&mut self, unit: u8) -> JsResult<()> {
        if self.take_after_space(unit) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> JsError {
        let Some(unit) = self.units.get(self.at) else { return js_error!(SyntaxError: "Unexpected end of JSON input") };
        let token = String::from_utf16_lossy(&[(*unit).into()]);
        js_error!(SyntaxError: "Unexpected token '{}' in JSON at position {}", token, self.at)
    }

    fn value(&mut self, depth: usize) -> JsResult<JsValue> {
        if depth > MAX_DEPTH {
            return Err(js_error!(RangeError: "JSON is nested more than {} levels deep", MAX_DEPTH));
        }
        self.skip_space();
        match self.peek() {
            Some(b'{') => self.object(depth),
            Some(b'[') => self.array(depth),
            Some(b'"') => self.string().map(JsValue::from),
            Some(b't') => self.word("true", true.into()),
            Some(b'f') => self.word("false", false.into()),
            Some(b'n') => self.word("null", JsValue::null()),
            _ => self.number(),
        }
    }

    fn word(&mut self, word: &str, value: JsValue) -> JsResult<JsValue> {
        if word.bytes().all(|unit| self.take(unit)) { Ok(value) } else { Err(self.unexpected()) }
    }

    fn object(&mut self, depth: usize) -> JsResult<JsValue> {
        self.at += 1;
        let object = JsObject::with_object_proto(self.context.intrinsics());
        if !self.take_after_space(b'}') {
            loop {
                let key = self.string()?;
                self.require(b':')?;
                let property = PropertyDescriptor::builder().writable(true).enumerable(true).configurable(true);
                object.insert_property(key, property.value(self.value(depth + 1)?));
                if !self.take_after_space(b',') {
                    break;
                }
            }
            self.require(b'}')?;
        }
        Ok(object.into())
    }

    fn array(&mut self, depth: usize) -> JsResult<JsValue> {
        self.at += 1;
        let mut items = Vec::new();
        if !self.take_after_space(b']') {
            items.push(self.value(depth + 1)?);
            while self.take_after_space(b',') {
                items.push(self.value(depth + 1)?);
            }
            self.require(b']')?;
        }
        Ok(JsArray::from_iter(items, self.context).into())
    }

    fn string(&mut self) -> JsResult<JsString> {
        self.require(b'"')?;
        let mut unescaped: Vec<u16> = Vec::new();
        loop {
            let start = self.at;
            self.skip_while(|unit| unit >= b' ' && unit != b'"' && unit != b'\\');
            let plain = &self.units[start..self.at];
            let closed = self.take(b'"');
            if closed && unescaped.is_empty() {
                return Ok(U::string(plain));
            }
            unescaped.extend(plain.iter().map(|unit| (*unit).into()));
            if closed {
                return Ok(u16::string(&unescaped));
            }
            if !self.take(b'\\') {
                return Err(self.unexpected());
            }
            unescaped.push(self.escape()?);
        }
    }

    fn escape(&mut self) -> JsResult<u16> {
        if self.take(b'u') {
            return (0..4).try_fold(0, |code, _| {
                let digit =
                    self.peek().and_then(|unit| char::from(unit).to_digit(16)).ok_or_else(|| self.unexpected())?;
                self.at += 1;
                Ok(code * 16 + digit as u16)
            });
        }
        let unit = match self.peek() {
            Some(unit @ (b'"' | b'\\' | b'/')) => unit,
            Some(b'b') => 8,
            Some(b'f') => 12,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            _ => return Err(self.unexpected()),
        };
        self.at += 1;
        Ok(unit.into())
    }

    fn digits(&mut self) -> JsResult<()> {
        if self.skip_while(|unit| unit.is_ascii_digit()) > 0 { Ok(()) } else { Err(self.unexpected()) }
    }

    fn number(&mut self) -> JsResult<JsValue> {
        let start = self.at;
        self.take(b'-');
        if !self.take(b'0') {
            self.digits()?;
        }
        if self.take(b'.') {
            self.digits()?;
        }
        if self.take(b'e') || self.take(b'E') {
            let _signed = self.take(b'+') || self.take(b'-');
            self.digits()?;
        }
        let text: String = self.units[start..self.at].iter().map(|unit| char::from((*unit).into() as u8)).collect();
        match text.parse::<i32>() {
            Ok(integer) if text != "-0" => Ok(integer.into()),
            _ => text.parse::<f64>().map(JsValue::from).map_err(|_| self.unexpected()),
        }
    }
}

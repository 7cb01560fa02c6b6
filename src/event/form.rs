//! `agent.output`: the form that a model's reply must fill in.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::pattern;

/// The fields of a typed answer, in order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Form(pub Vec<FormField>);

/// One field of a form.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FormField {
    pub name: String,
    pub kind: FieldKind,
    pub is_optional: bool,
    pub is_list: bool,
    pub about: Option<String>,
}

/// What a field, or each item of it, may hold.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FieldKind {
    Text,
    Number,
    Boolean,
    Choice(Vec<String>),
}

impl Form {
    /// As strict providers want it: every field is required, and an optional one may be null.
    pub fn schema(&self) -> Value {
        let properties: Map<_, _> = self.0.iter().map(|field| (field.name.clone(), field.schema())).collect();
        let required: Vec<_> = properties.keys().cloned().collect();
        json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
    }

    /// For the prompt.
    pub fn instructions(&self) -> String {
        let line = |field: &FormField| {
            let about = field.about.as_ref().map(|about| format!(" {about}")).unwrap_or_default();
            format!("\n- {}: {}.{about}", json!(field.name), field.wanted())
        };
        format!(
            "Reply with one JSON object and nothing else. Its fields are:{}",
            String::from_iter(self.0.iter().map(line))
        )
    }

    /// The answer in a reply, or what is wrong with it.
    pub fn read(&self, reply: &str) -> Result<Value, String> {
        let fenced = pattern!(r"(?s)```[a-zA-Z]*\s*(\{.*\})\s*```").captures(reply).and_then(|found| found.get(1));
        let parsed = super::json::parse(reply).or_else(|_| super::json::parse(fenced.map_or(reply, |it| it.as_str())));
        self.check(&parsed.map_err(|error| format!("it is not JSON: {error}"))?)
    }

    /// With the form's fields and no others.
    pub fn check(&self, answer: &Value) -> Result<Value, String> {
        let answer = answer.as_object().ok_or("it is not a JSON object")?;
        let given = |field: &FormField| answer.get(&field.name).unwrap_or(&Value::Null);
        let wrong = self.0.iter().filter(|field| !field.takes(given(field)));
        let wrong: Vec<_> = wrong.map(|field| format!("`{}` must be {}", field.name, field.wanted())).collect();
        let filled = self.0.iter().map(|field| (field.name.clone(), given(field).clone()));
        if wrong.is_empty() { Ok(filled.collect()) } else { Err(wrong.join("; ")) }
    }
}

impl FormField {
    fn schema(&self) -> Value {
        let one = match &self.kind {
            FieldKind::Text => json!({ "type": "string" }),
            FieldKind::Number => json!({ "type": "number" }),
            FieldKind::Boolean => json!({ "type": "boolean" }),
            FieldKind::Choice(choices) => json!({ "type": "string", "enum": choices }),
        };
        let all = if self.is_list { json!({ "type": "array", "items": one }) } else { one };
        let mut schema = if self.is_optional { json!({ "anyOf": [all, { "type": "null" }] }) } else { all };
        if let Some(about) = &self.about {
            schema["description"] = json!(about);
        }
        schema
    }

    fn wanted(&self) -> String {
        let one = match &self.kind {
            FieldKind::Text => "a text".into(),
            FieldKind::Number => "a number".into(),
            FieldKind::Boolean => "true or false".into(),
            FieldKind::Choice(choices) => format!("one of {}", json!(choices)),
        };
        let (list, optional) = (self.is_list.then_some("a list, each item "), self.is_optional.then_some(", or null"));
        format!("{}{one}{}", list.unwrap_or_default(), optional.unwrap_or_default())
    }

    fn takes(&self, value: &Value) -> bool {
        let is_one = |value: &Value| match &self.kind {
            FieldKind::Text => value.is_string(),
            FieldKind::Number => value.is_number(),
            FieldKind::Boolean => value.is_boolean(),
            FieldKind::Choice(choices) => choices.iter().any(|choice| value == choice),
        };
        match value {
            Value::Null => self.is_optional,
            Value::Array(items) => self.is_list && items.iter().all(is_one),
            one => !self.is_list && is_one(one),
        }
    }
}

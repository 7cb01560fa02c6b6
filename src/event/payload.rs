use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::de::DeserializeSeed;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Selection;
use super::selection::Checked;

/// An event's data: the JSON text that is stored, and the tree that rules read. Cheap to clone.
#[derive(Debug, Clone)]
pub struct Payload {
    json: Bytes,
    /// `None` when the view is the whole.
    selected: Option<Arc<Value>>,
    whole: Arc<OnceLock<Arc<Value>>>,
    weight: usize,
    pub format: Format,
}

/// The format that a payload came in. A form and XML have only text, so there a condition takes `"2"` for `2`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    /// Also multipart and XML.
    Form,
}

impl Format {
    pub fn is_json(&self) -> bool {
        *self == Self::Json
    }
}

/// About the most memory that this text takes once it is parsed, as JSON, a form or XML.
pub fn weight_of(text: &[u8]) -> usize {
    const VALUE_BYTES: usize = 256;
    // Summed as bytes, so that the compiler counts many at once.
    let marks =
        |run: &[u8]| run.iter().map(|byte| u8::from(matches!(byte, b',' | b'[' | b'{' | b'<' | b'&'))).sum::<u8>();
    4 * text.len() + VALUE_BYTES * text.chunks(128).map(|run| usize::from(marks(run))).sum::<usize>()
}

impl Payload {
    fn new(json: Bytes, selected: Option<Arc<Value>>, whole: OnceLock<Arc<Value>>) -> Self {
        Self { weight: weight_of(&json), json, selected, whole: Arc::new(whole), format: Format::Json }
    }

    pub fn parse(json: Bytes) -> serde_json::Result<Self> {
        // Checking UTF-8 once is quicker than letting the parser check each string.
        let text = std::str::from_utf8(&json).map_or_else(|_| String::from_utf8_lossy(&json), Into::into);
        let tree = Arc::new(serde_json::from_str(&text)?);
        Ok(Self::new(json, None, OnceLock::from(tree)))
    }

    /// Checks it as [`Self::parse`] does, and builds nothing until it is read.
    pub fn parse_later(json: Bytes) -> serde_json::Result<Self> {
        match serde_json::from_slice::<Checked>(&json) {
            Ok(_) => Ok(Self::new(json, None, OnceLock::new())),
            Err(_) => Self::parse(json),
        }
    }

    /// Checks all of it as [`Self::parse`] does, but builds only the selected fields.
    pub fn parse_selected(json: Bytes, selection: &Selection) -> serde_json::Result<Self> {
        let view = std::str::from_utf8(&json).ok().filter(|_| !selection.is_whole()).and_then(|text| {
            let mut parser = serde_json::Deserializer::from_str(text);
            selection.deserialize(&mut parser).and_then(|view| parser.end().map(|()| view)).ok()
        });
        match view {
            Some(view) => Ok(Self::new(json, Some(Arc::new(view)), OnceLock::new())),
            None => Self::parse(json),
        }
    }

    /// The same, without the memory of its tree until that is asked for again.
    pub fn without_tree(&self) -> Self {
        Self { selected: None, whole: Arc::default(), ..self.clone() }
    }

    pub fn with_format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// Whether `field` is a form's field that came once, which stands for a list of one.
    pub fn is_lone_item(&self, field: &Value) -> bool {
        self.format == Format::Form && !field.is_array() && !field.is_null()
    }

    pub fn json(&self) -> &[u8] {
        &self.json
    }

    pub fn bytes(&self) -> Bytes {
        self.json.clone()
    }

    /// See [`weight_of`].
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// At least the fields that the rules read.
    pub fn view(&self) -> &Arc<Value> {
        self.selected.as_ref().unwrap_or_else(|| self.tree())
    }

    /// All of it, built now if it has not been.
    pub fn tree(&self) -> &Arc<Value> {
        self.whole.get_or_init(|| Self::parse(self.bytes()).map(|whole| whole.tree().clone()).unwrap_or_default())
    }
}

impl From<Value> for Payload {
    fn from(tree: Value) -> Self {
        Arc::new(tree).into()
    }
}

impl From<Arc<Value>> for Payload {
    fn from(tree: Arc<Value>) -> Self {
        Self::new(tree.to_string().into(), None, OnceLock::from(tree))
    }
}

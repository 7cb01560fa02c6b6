use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

/// An event's data: the JSON text that is stored, and the tree that rules read. Cheap to clone.
#[derive(Debug, Clone)]
pub struct Payload {
    json: Bytes,
    tree: Arc<Value>,
}

impl Payload {
    pub fn parse(json: Bytes) -> serde_json::Result<Self> {
        // Checking UTF-8 once is quicker than letting the parser check each string.
        let tree = serde_json::from_str(&String::from_utf8_lossy(&json))?;
        Ok(Self { json, tree: Arc::new(tree) })
    }

    pub fn json(&self) -> &[u8] {
        &self.json
    }

    pub fn bytes(&self) -> Bytes {
        self.json.clone()
    }

    pub fn tree(&self) -> &Arc<Value> {
        &self.tree
    }
}

impl From<Value> for Payload {
    fn from(tree: Value) -> Self {
        Self { json: tree.to_string().into(), tree: Arc::new(tree) }
    }
}

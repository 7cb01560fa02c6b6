//! What was compiled lately. A function in a template is called with the same literal for each event.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

const MAX_ENTRIES: usize = 128;

/// For one thread.
pub struct Cache<T>(RefCell<HashMap<String, Arc<T>>>);

impl<T> Cache<T> {
    pub fn new() -> Self {
        Self(RefCell::default())
    }

    pub fn get(&self, source: &str, compile: impl FnOnce(&str) -> Result<T, String>) -> Result<Arc<T>, String> {
        let mut known = self.0.borrow_mut();
        if let Some(known) = known.get(source) {
            return Ok(known.clone());
        }
        if known.len() >= MAX_ENTRIES {
            known.clear();
        }
        let compiled = Arc::new(compile(source)?);
        known.insert(source.to_owned(), compiled.clone());
        Ok(compiled)
    }
}

//! What a [`Gateway`] leaves on the disk.

use std::fs;

use serde_json::Value;

use super::{Gateway, files_under, until_some};

impl Gateway {
    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    /// The whole file, once it holds this text.
    #[track_caller]
    pub fn wait_for_file(&self, name: &str, text: &str) -> String {
        until_some(&format!("{text:?} in {name}"), || Some(self.read(name)).filter(|whole| whole.contains(text)))
    }

    /// The complete lines of a file of JSON lines.
    pub fn json_lines(&self, name: &str) -> Vec<Value> {
        let text = self.read(name);
        let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Kills the gateway, then names each file of its home that holds this text, and each stored event that does.
    pub fn places_that_hold(&mut self, text: &str) -> Vec<String> {
        self.kill();
        let holds = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(text);
        let files = files_under(self.home()).into_iter().filter(|file| holds(&fs::read(file).unwrap_or_default()));
        let mut places: Vec<_> = files.map(|file| file.display().to_string()).collect();

        let store = rusqlite::Connection::open(self.path("rules-data/store.db")).unwrap();
        let mut query = store.prepare("SELECT name, body FROM events WHERE length(body) > 0").unwrap();
        for event in query.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get::<_, Vec<u8>>(1)?))).unwrap() {
            let (name, body) = event.unwrap();
            if holds(&lz4_flex::block::decompress_size_prepended(&body).unwrap()) {
                places.push(format!("the event {name}"));
            }
        }
        places
    }
}

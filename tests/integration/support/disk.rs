//! What a [`Gateway`] leaves on the disk.

use std::fs;

use rusqlite::types::ValueRef;
use serde_json::Value;

use super::{Gateway, files_under, until_some};

impl Gateway {
    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    /// The SQLite file and its log.
    pub fn store_mb(&self) -> u64 {
        let size = |name| self.path(name).metadata().map_or(0, |file| file.len());
        (size("rules-data/store.db") + size("rules-data/store.db-wal")) >> 20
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

        let body = if self.database.is_some() { "encode(body, 'hex')" } else { "hex(body)" };
        for event in self.sql(&format!("SELECT name, {body} FROM events WHERE length(body) > 0")).lines() {
            let (name, body) = event.rsplit_once('|').unwrap();
            if holds(&lz4_flex::block::decompress_size_prepended(&hex::decode(body).unwrap()).unwrap()) {
                places.push(format!("the event {name}"));
            }
        }
        places
    }

    /// Runs one statement on either store. Gives a line for each row, with `|` between its columns.
    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        if let Some(database) = &self.database {
            return database.sql(statement);
        }
        let store = rusqlite::Connection::open(self.path("rules-data/store.db")).unwrap();
        let mut query = store.prepare(statement).unwrap();
        let width = query.column_count();
        let cell = |value: ValueRef| match value {
            ValueRef::Null => String::new(),
            ValueRef::Integer(number) => number.to_string(),
            text => text.as_str().unwrap().to_owned(),
        };
        let rows = query.query_map([], |row| Ok(Vec::from_iter((0..width).map(|it| cell(row.get_ref_unwrap(it))))));
        Vec::from_iter(rows.unwrap().map(|row| row.unwrap().join("|"))).join("\n")
    }
}

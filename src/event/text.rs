use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A rendered text that remembers who wrote each part, so that every destination can keep outside text inert.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Text(Vec<Piece>);

/// A part of a text, by its author.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Piece {
    /// What a placeholder produced, or a model wrote.
    Value(String),
    /// `${NAME}`, filled in only when the job is performed.
    Env(String),
    /// The operator's own words.
    #[serde(untagged)]
    Own(String),
}

impl Text {
    pub fn own(text: impl Into<String>) -> Self {
        Self(vec![Piece::Own(text.into())])
    }

    pub fn outside(text: impl Into<String>) -> Self {
        Self(vec![Piece::Value(text.into())])
    }

    /// The operator's text, with each `${NAME}` kept as a reference.
    pub fn with_references(source: &str) -> Self {
        let mut text = Self::default();
        let mut done = 0;
        for (range, name) in env_references(source) {
            text.push_own(&source[done..range.start]);
            match name {
                Some(name) => text.push(Piece::Env(name.to_owned())),
                None => text.push_own(&source[range.start + 1..range.end]),
            }
            done = range.end;
        }
        text.push_own(&source[done..]);
        text
    }

    pub fn pieces(&self) -> &[Piece] {
        &self.0
    }

    /// Its length, with each reference counted as its name.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(Piece::Own(text) | Piece::Value(text) | Piece::Env(text))| text.len()).sum()
    }

    pub fn shrink_to_fit(&mut self) {
        self.0.shrink_to_fit();
    }

    pub fn push(&mut self, piece: Piece) {
        match piece {
            Piece::Own(text) => self.push_own(&text),
            other => self.0.push(other),
        }
    }

    pub fn push_own(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Piece::Own(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.0.push(Piece::Own(text.to_owned())),
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| if let Piece::Value(value) = piece { Some(value.as_str()) } else { None })
    }

    pub fn references(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| if let Piece::Env(name) = piece { Some(name.as_str()) } else { None })
    }

    pub fn has_values(&self) -> bool {
        self.values().next().is_some()
    }

    /// What stands before the first value.
    pub fn fixed_start(&self) -> Self {
        self.0.iter().take_while(|piece| !matches!(piece, Piece::Value(_))).cloned().collect()
    }

    pub fn is_blank(&self) -> bool {
        self.0.iter().all(|piece| matches!(piece, Piece::Own(text) | Piece::Value(text) if text.trim().is_empty()))
    }

    pub fn map_values(self, mut encode: impl FnMut(&str) -> String) -> Self {
        let encoded = |piece| if let Piece::Value(value) = piece { Piece::Value(encode(&value)) } else { piece };
        self.0.into_iter().map(encoded).collect()
    }

    /// Drops white space from both ends.
    pub fn trimmed(mut self) -> Self {
        for piece in &mut self.0 {
            let (Piece::Own(text) | Piece::Value(text)) = piece else { break };
            text.drain(..text.len() - text.trim_start().len());
            if !text.is_empty() {
                break;
            }
        }
        for piece in self.0.iter_mut().rev() {
            let (Piece::Own(text) | Piece::Value(text)) = piece else { break };
            text.truncate(text.trim_end().len());
            if !text.is_empty() {
                break;
            }
        }
        self
    }

    /// Replaces the references that `lookup` knows. The others stay as written.
    pub fn filled(&self, lookup: impl Fn(&str) -> Option<String>) -> Self {
        let fill = |piece: &Piece| match piece {
            Piece::Env(name) => lookup(name).map_or_else(|| piece.clone(), Piece::Own),
            other => other.clone(),
        };
        self.0.iter().map(fill).collect()
    }
}

impl FromIterator<Piece> for Text {
    fn from_iter<I: IntoIterator<Item = Piece>>(pieces: I) -> Self {
        let mut text = Self::default();
        text.extend(pieces);
        text
    }
}

impl Extend<Piece> for Text {
    fn extend<I: IntoIterator<Item = Piece>>(&mut self, pieces: I) {
        pieces.into_iter().for_each(|piece| self.push(piece));
    }
}

impl fmt::Display for Piece {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Own(text) | Self::Value(text) => f.write_str(text),
            Self::Env(name) => write!(f, "${{{name}}}"),
        }
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|piece| piece.fmt(f))
    }
}

pub fn is_env_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
}

/// Each `${NAME}` with its name, and each escaped `$${NAME}` with none.
pub fn env_references(source: &str) -> impl Iterator<Item = (Range<usize>, Option<&str>)> {
    source.match_indices("${").filter_map(|(start, _)| {
        let inside = &source[start + 2..];
        let name = &inside[..inside.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?];
        let end = start + name.len() + 3;
        if !is_env_name(name) || !inside[name.len()..].starts_with('}') {
            return None;
        }
        Some(if source[..start].ends_with('$') { (start - 1..end, None) } else { (start..end, Some(name)) })
    })
}

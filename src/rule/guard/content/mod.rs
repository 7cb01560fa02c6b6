//! Keeps values text inside a file or a body, by its format.

pub mod csv;
mod data;
mod markup;

use crate::event::{Piece, Text};
use crate::lang::value::is_line_break;
use crate::pattern;

/// The syntax of a file or a body.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Plain,
    /// Plain text, perhaps after a head in YAML.
    Markdown,
    Json,
    /// YAML or TOML.
    Settings,
    Csv,
    Tsv,
    /// HTML or XML.
    Markup,
    Form,
    /// Code, or another syntax for which we have no escape.
    Unsupported,
}

impl Format {
    pub fn of_file(path: &str) -> Self {
        let name = path.rsplit('/').next().unwrap_or(path).trim().to_lowercase();
        match name.rsplit_once('.').map_or("", |(_, extension)| extension) {
            "md" | "markdown" => Self::Markdown,
            "json" | "jsonl" | "ndjson" | "json5" | "jsonc" | "geojson" => Self::Json,
            "yaml" | "yml" | "toml" => Self::Settings,
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "html" | "htm" | "xhtml" | "xml" | "svg" | "rss" | "atom" | "opml" | "plist" | "gpx" | "kml" => {
                Self::Markup
            }
            "sh" | "bash" | "zsh" | "fish" | "ps1" | "bat" | "js" | "mjs" | "cjs" | "ts" | "py" | "rb" | "pl"
            | "php" | "lua" | "rhai" | "lobster" | "sql" | "css" | "tex" | "mdx" | "env" | "ini" | "conf" | "cfg"
            | "properties" | "service" | "ics" | "vcf" | "bashrc" | "zshrc" | "profile" => Self::Unsupported,
            _ => Self::Plain,
        }
    }

    pub fn of_content_type(header: &str) -> Self {
        let header = header.to_lowercase();
        let subtype = header.split(';').next().unwrap_or_default().trim().rsplit(['/', '+']).next().unwrap_or_default();
        match subtype.trim_start_matches("x-") {
            _ if header.trim_start().starts_with("multipart/") => Self::Unsupported,
            json if json.contains("json") => Self::Json,
            "markdown" => Self::Markdown,
            "yaml" | "toml" => Self::Settings,
            "csv" => Self::Csv,
            "tab-separated-values" => Self::Tsv,
            "html" | "xml" => Self::Markup,
            "www-form-urlencoded" => Self::Form,
            "javascript" | "ecmascript" | "sql" | "graphql" | "sparql-query" | "sparql-update" | "sh" | "css"
            | "calendar" | "vcard" => Self::Unsupported,
            _ => Self::Plain,
        }
    }

    /// A text that is plainly JSON or markup is that, whatever it is called. Only the operator's words count.
    pub fn or_apparent(self, text: &Text) -> Self {
        if !matches!(self, Self::Plain | Self::Markdown) {
            return self;
        }
        let own = super::with_plain_values(text).to_string();
        if pattern!(r#"(?s)^\s*(\{\s*".*\}|\[\s*["{].*\])\s*$"#).is_match(&own) {
            Self::Json
        } else if self == Self::Plain && pattern!(r"(?s)^\s*<[?!a-zA-Z].*(</[\w:.-]+|/)>\s*$").is_match(&own) {
            Self::Markup
        } else {
            self
        }
    }

    /// Fails if the texts of a JSON value would be live in it.
    pub fn check_json(self) -> Result<(), String> {
        let is_live = matches!(self, Self::Markup | Self::Csv | Self::Tsv);
        if is_live { Err("`json` does not stay text in HTML, XML or CSV".into()) } else { Ok(()) }
    }

    /// The text with every value escaped for its place, or why one cannot be.
    pub fn encode(self, text: Text) -> Result<Text, String> {
        if !text.has_values() {
            return Ok(text);
        }
        match self.or_apparent(&text) {
            Self::Plain => Ok(text),
            Self::Markdown => data::front_matter(text),
            Self::Json => data::json(&text),
            Self::Settings => data::settings(&text),
            Self::Csv => csv::table(&text, csv::delimiter(&text)),
            Self::Tsv => csv::table(&text, '\t'),
            Self::Markup => markup::encode(&text),
            Self::Form => Ok(text.map_values(super::url::escape)),
            Self::Unsupported => Err("a value cannot be kept as text in this format".into()),
        }
    }

    /// Like [`Self::encode`], for a text that is added to a file, where a value must not start a line of its own.
    pub fn encode_line(self, text: Text) -> Result<Text, String> {
        let format = self.or_apparent(&text);
        Ok(match format {
            Self::Plain | Self::Markdown => without_last_break(text).map_values(escape_controls),
            Self::Markup => format.encode(text)?.map_values(|value| value.replace('\n', "&#10;")),
            _ => format.encode(text)?,
        })
    }
}

/// A value that ends the text may end its line too.
fn without_last_break(text: Text) -> Text {
    let mut pieces = text.pieces().to_vec();
    if let Some(Piece::Value(last)) = pieces.last_mut() {
        last.truncate(last.trim_end_matches(['\r', '\n']).len());
    }
    Text::from_iter(pieces)
}

/// Writes line breaks and control characters, tabs apart, as JSON does.
fn escape_controls(value: &str) -> String {
    let mut escaped = String::with_capacity(value.len());
    for character in value.chars() {
        match character {
            '\n' => escaped.push_str("\\n"),
            '\r' => escaped.push_str("\\r"),
            '\t' => escaped.push('\t'),
            _ if character.is_control() || is_line_break(character) || is_noncharacter(character) => {
                escaped.push_str(&format!("\\u{:04x}", u32::from(character)));
            }
            _ => escaped.push(character),
        }
    }
    escaped
}

/// XML and YAML have no place for these.
fn is_noncharacter(character: char) -> bool {
    matches!(character, '\u{fffe}' | '\u{ffff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `@` in `shape` stands for the value.
    fn encoded(file: &str, shape: &str, value: &str) -> Result<String, String> {
        let mut text = Text::default();
        for (position, own) in shape.split('@').enumerate() {
            text.extend((position > 0).then(|| Piece::Value(value.into())));
            text.push_own(own);
        }
        Format::of_file(file).encode(text).map(|text| text.to_string())
    }

    #[test]
    fn a_value_with_too_many_parts_for_json_is_refused() {
        let refusal = encoded("a.json", "@", &format!("[{}[]]", "[],".repeat(300_000))).unwrap_err();
        assert!(refusal.contains("too large"), "{refusal}");
    }

    #[test]
    fn a_value_is_escaped_for_its_place() {
        let cases = [
            ("a.json", r#"{"a": "\"@", "b": @}"#, "\"x", r#"{"a": "\"\"x", "b": "\"x"}"#),
            ("a.json", r#"{"b": @}"#, "1, \"c\": 2", r#"{"b": "1, \"c\": 2"}"#),
            ("a.jsonl", "@", "{\n\"a\": 1}", r#"{"a":1}"#),
            ("a.txt", r#"{"a": "@"}"#, "\"", r#"{"a": "\""}"#),
            ("a.txt", "<@> said", "<b>", "<<b>> said"),
            ("a.csv", "@,\"to \"\"@\"\"\"\n", "=1,x", "\"'=1,x\",\"to \"\"=1,x\"\"\"\n"),
            ("a.csv", "@;b", "-1.5", "-1.5;b"),
            ("a.HTML", "<a href='/@'>@</a>", "'<", "<a href='/&#x27;&lt;'>&#x27;&lt;</a>"),
            (
                "a.html",
                "<style>a{}</style><!-- ' --><a href=\"@\">",
                "https://a",
                "<style>a{}</style><!-- ' --><a href=\"https://a\">",
            ),
            ("a.xml", "<a><![CDATA[@]]></a>", "]]>", "<a><![CDATA[]]>]]&gt;<![CDATA[]]></a>"),
            ("a.yaml", "a: @\nb: \"to @\"", "x\ny: 1", "a: \"x\\ny: 1\"\nb: \"to x\\ny: 1\""),
            ("a.md", "---\na: @\n---\n@", "x\ny", "---\na: \"x\\ny\"\n---\nx\ny"),
        ];
        for (file, shape, value, wanted) in cases {
            assert_eq!(encoded(file, shape, value).as_deref(), Ok(wanted), "{file}: {shape}");
        }
    }

    #[test]
    fn a_long_line_of_values_is_escaped_to_its_end() {
        let yaml = encoded("a.yaml", &format!("tags: [{}]", "\"@\", ".repeat(20_000)), "\"").unwrap();
        assert_eq!(yaml, format!("tags: [{}]", "\"\\\"\", ".repeat(20_000)));
        assert!(encoded("a.yaml", &format!("tags: [{}@]", "\"@\", ".repeat(200)), "x").is_err());
        let html = encoded("a.html", &format!("<p class='{}'>@", "@ ".repeat(20_000)), "<").unwrap();
        assert_eq!(html, format!("<p class='{}'>&lt;", "&lt; ".repeat(20_000)));
        assert!(encoded("a.html", "<a class='@' href=\"java@\">", "script:").is_err());
    }

    #[test]
    fn a_place_with_no_escape_is_refused() {
        let cases = [
            ("a.html", "<script>let a = '<b>@'</script>", "x"),
            ("a.html", "<p class=@>", "x"),
            ("a.html", "<@>", "x"),
            ("a.html", "<p onclick=\"go('@')\">", "x"),
            ("a.html", "<!-- @ -->", "x"),
            ("a.html", "<a href=\"@\">", " java\tscript:go()"),
            ("a.html", "<script src=\"@\"></script>", "x"),
            ("a.csv", "=SUM(@)", "x"),
            ("a.yaml", "a: to @", "x"),
            ("a.yaml", "a: '@'", "x"),
            ("a.sh", "echo @", "x"),
            (".env", "A=@", "x"),
        ];
        for (file, shape, value) in cases {
            assert!(encoded(file, shape, value).is_err(), "{file}: {shape}");
        }
    }
}

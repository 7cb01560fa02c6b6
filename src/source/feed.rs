//! `feed`: the entries of an RSS, Atom or JSON feed.

use feed_rs::model::{self, Person, Text};
use jiff::Timestamp;
use quick_xml::events::Event;
use serde_json::json;

use super::list::{Entry, PageReader};
use crate::effect::fetch::Page;
use crate::inbound::body::{ContentType, in_utf8};
use crate::lang::html::plain_text;
use crate::lang::value::truncate;
use crate::pattern;
use crate::store::DedupeKey;

/// The feed's parser recurses into markup.
const MAX_DEPTH: usize = 100;
/// An entry takes a kilobyte, however short it is.
const MAX_ELEMENTS: usize = 300_000;
const MAX_SUMMARY_CHARACTERS: usize = 20_000;

/// The reader of any feed.
pub struct Feed;

impl PageReader for Feed {
    fn entries(&self, page: &Page) -> Result<Vec<Entry>, String> {
        let text = text_of(page)?;
        crate::event::json::check_size(&[text.as_bytes()]).map_err(|why| format!("the feed has {why}"))?;
        let text = mended(&text);
        check_size(&text)?;
        // The feed's own address may hold a credential, which a relative link must not inherit.
        let base = format!("{}{}", page.url.origin().ascii_serialization(), page.url.path());
        let parser = feed_rs::parser::Builder::new().base_uri(Some(base)).id_generator(|_, _, _| String::new()).build();
        let feed = parser.parse(text.as_bytes());
        let feed = feed.map_err(|error| {
            format!("the answer is no RSS, Atom or JSON feed: {}", truncate(&error.to_string(), 200))
        })?;
        let title = feed.title.as_ref().map(|title| truncate(&shown(title), 500).into_owned());
        let author = author(&feed.authors).map(|name| truncate(name, 500));
        Ok(feed.entries.iter().map(|it| entry(it, title.as_deref(), author.as_deref())).collect())
    }

    fn identity(&self) -> String {
        String::new()
    }

    fn has_pages(&self) -> bool {
        false
    }
}

/// Without its XML declaration. A server's label is often only its default, so the feed's own word comes first.
fn text_of(page: &Page) -> Result<String, String> {
    let own = in_utf8(&page.body, ContentType("")).ok().filter(|text| std::str::from_utf8(text).is_ok());
    let bytes = own
        .map_or_else(|| in_utf8(&page.body, ContentType::of(&page.headers)), Ok)
        .map_err(|refusal| refusal.reason)?;
    Ok(pattern!(r"^[\u{feff}\s]*(<\?xml\s[^>]*>)?").replace(&String::from_utf8_lossy(&bytes), "").into_owned())
}

/// Without the slips that feeds often have, so that one entry cannot stop all: HTML that is not escaped, or a JSON
/// feed's id as a number.
fn mended(feed: &str) -> String {
    if let Ok(mut json) = serde_json::from_str::<serde_json::Map<_, _>>(feed) {
        let items = json.get_mut("items").and_then(|items| items.as_array_mut()).into_iter().flatten();
        items
            .filter_map(|item| item.get_mut("id"))
            .filter(|id| id.is_number())
            .for_each(|id| *id = id.to_string().into());
        return json!(json).to_string();
    }
    // Of a description with unescaped HTML, the parser would keep only the text before the first tag.
    let texts = pattern!(r"(?s)(<(?:description|content:encoded)>)(.*?)(</(?:description|content:encoded)>|\z)");
    let feed = &texts.replace_all(feed, |found: &regex::Captures| {
        let is_raw =
            pattern!(r"<[a-zA-Z]").is_match(&found[2]) && !found[2].contains("]]>") && !found[2].contains("<![CDATA[");
        if is_raw { format!("{}<![CDATA[{}]]>{}", &found[1], &found[2], &found[3]) } else { found[0].to_owned() }
    });
    let slips = pattern!(
        r"(?sx) <!\[CDATA\[.*?(?:\]\]>|\z) | <!--.*?(?:-->|\z) | (&[\#\w]+;) | (&) | <([^\w/!?])
        | <((?:br|hr|img)\b[^<>]*?)/?>(?:</(?:br|hr|img)>)?"
    );
    let mend = |found: &regex::Captures| match [1, 2, 3, 4].map(|group| found.get(group).map(|it| it.as_str())) {
        [Some(entity), ..] => {
            let meant = html_escape::decode_html_entities(entity).replace(|c: char| c < ' ' && !c.is_whitespace(), "");
            html_escape::encode_quoted_attribute(&meant).into_owned()
        }
        [_, Some(_), ..] => "&amp;".into(),
        [.., Some(next), _] => format!("&lt;{}", html_escape::encode_text(next)),
        [.., Some(tag)] => format!("<{}/>", tag.replace("&amp;", "&").replace('&', "&amp;")),
        _ => found[0].to_owned(),
    };
    slips.replace_all(feed, mend).into_owned()
}

fn check_size(text: &str) -> Result<(), String> {
    if text.trim_start().starts_with('{') {
        return Ok(());
    }
    let (mut reader, mut depth) = (quick_xml::Reader::from_str(text), 0_usize);
    reader.config_mut().check_end_names = false;
    reader.config_mut().allow_dangling_amp = true;
    let mut elements = 0;
    while depth <= MAX_DEPTH {
        let event = reader.read_event();
        elements += usize::from(matches!(event, Ok(Event::Start(_) | Event::Empty(_))));
        match event {
            _ if elements > MAX_ELEMENTS => return Err(format!("the feed has more than {MAX_ELEMENTS} elements")),
            Ok(Event::Start(_)) => depth += 1,
            Ok(Event::End(_)) => depth = depth.saturating_sub(1),
            // The entries that it does have would pass for all.
            Ok(Event::Eof) if depth > 0 && !text.contains("<html") => return Err("the feed is cut off".into()),
            Ok(Event::Eof) => return Ok(()),
            Ok(_) => {}
            Err(error) => return Err(format!("the feed's XML cannot be read: {error}")),
        }
    }
    Err(format!("the feed is nested more than {MAX_DEPTH} deep"))
}

/// RSS does not say whether a text is HTML.
fn shown(text: &Text) -> String {
    if text.content_type.as_str().contains("html") || pattern!(r"</\w+>|<br\s*/?>|&#?\w+;").is_match(&text.content) {
        plain_text(&text.content)
    } else {
        text.content.trim().to_owned()
    }
}

/// RSS has only an address there, which may be followed by a name.
fn author(people: &[Person]) -> Option<&str> {
    let person = people.first()?;
    person.name.as_deref().filter(|name| !name.is_empty() && *name != "author").or(person.email.as_deref())
}

fn entry(entry: &model::Entry, feed: Option<&str>, feed_author: Option<&str>) -> Entry {
    let is_page = |link: &&model::Link| link.rel.as_deref().is_none_or(|rel| rel == "alternate");
    let link = entry.links.iter().find(is_page).or(entry.links.first()).map(|link| link.href.as_str());
    let link = link.or(Some(entry.id.trim()).filter(|id| id.starts_with("https://") || id.starts_with("http://")));
    let title = entry.title.as_ref().map(shown);
    let content = || {
        let content = entry.content.as_ref()?;
        let body = content.body.as_deref()?;
        Some(if content.content_type.as_str().contains("html") { plain_text(body) } else { body.trim().to_owned() })
    };
    let of_media = || entry.media.iter().find_map(|media| media.description.as_ref()).map(shown);
    let summary = entry.summary.as_ref().map(shown).filter(|text| !text.is_empty()).or_else(content).or_else(of_media);
    let time = entry.published.or(entry.updated).and_then(|time| Timestamp::from_second(time.timestamp()).ok());
    // Entries with no id may share a link, and their words may be corrected.
    let stand_in = || {
        let date = entry.published.map(|time| time.timestamp().to_string()).filter(|_| link.is_some());
        let detail = date.or(title.clone()).or(summary.clone());
        (link.is_some() || detail.is_some())
            .then(|| hex::encode(DedupeKey::digest(&[link.unwrap_or_default(), &detail.unwrap_or_default()])))
    };
    let id = Some(entry.id.trim().to_owned()).filter(|id| !id.is_empty()).or_else(stand_in);
    let payload = id.as_ref().ok_or_else(|| "an entry has no id, link, title or text".to_owned()).map(|id| {
        json!({
            "id": id, "title": title, "link": link,
            "summary": summary.as_deref().map(|summary| truncate(summary, MAX_SUMMARY_CHARACTERS)),
            "author": author(&entry.authors).or(feed_author), "published": time, "feed": feed,
        })
        .to_string()
    });
    Entry { key: DedupeKey::digest(&[&id.unwrap_or_default()]), time, number: None, payload }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn read(body: impl Into<bytes::Bytes>) -> Result<Vec<Value>, String> {
        let url = "https://me:pw@a.example/blog/feed?key=k".parse().unwrap();
        let page = Page { url, status: http::StatusCode::OK, headers: Default::default(), body: body.into() };
        Ok(Feed
            .entries(&page)?
            .into_iter()
            .map(|entry| entry.payload.map_or_else(Value::from, |json| json.parse().unwrap()))
            .collect())
    }

    fn rss(items: &str) -> String {
        format!(r#"<rss version="2.0"><channel><title>Blog</title>{items}</channel></rss>"#)
    }

    #[test]
    fn the_three_formats_give_one_shape() {
        let wanted = json!({
            "id": "p1", "title": "A & B", "link": "https://a.example/blog/1", "summary": "Hi there",
            "author": "ana@a.example", "published": "2026-01-05T09:00:00Z", "feed": "Blog",
        });
        let rss = rss(
            "<item><guid isPermaLink='false'>p1</guid><title>A &amp; B</title><link>https://a.example/blog/1</link>
            <description><![CDATA[<p>Hi <b>there</b></p>]]></description><author>ana@a.example</author>
            <pubDate>Mon, 05 Jan 2026 10:00:00 +0100</pubDate></item>",
        );
        let atom = r#"<feed xmlns="http://www.w3.org/2005/Atom"><title>Blog</title><author><name>ana@a.example</name></author>
            <entry><id>p1</id><title type="html">A &amp;amp; B</title><link rel="edit" href="/e"/><link href="1"/>
            <content type="html">&lt;p>Hi there</content><updated>2026-01-05T09:00:00Z</updated></entry></feed>"#;
        let json = json!({ "version": "https://jsonfeed.org/version/1.1", "title": "Blog", "items": [{
            "id": "p1", "title": "A & B", "url": "https://a.example/blog/1", "content_html": "<p>Hi there</p>",
            "authors": [{ "name": "ana@a.example" }], "date_published": "2026-01-05T09:00:00Z",
        }] });
        for feed in [rss, atom.to_owned(), json.to_string()] {
            assert_eq!(read(feed.clone()).unwrap(), std::slice::from_ref(&wanted), "{feed}");
        }
    }

    #[test]
    fn entries_with_no_id_are_told_apart_the_same_way_each_time() {
        let feed = rss("<item><title>Up</title><link>https://a.example/</link></item>
            <item><title>Down</title><link>https://a.example/</link></item><item></item>");
        let entries = read(feed.clone()).unwrap();
        assert_ne!(entries[0]["id"], entries[1]["id"]);
        assert_eq!(entries[2], "an entry has no id, link, title or text");
        assert_eq!(read(feed).unwrap(), entries);
    }

    #[test]
    fn a_sloppy_entry_is_read_and_stops_no_other() {
        let entries = read(rss(
            "<item><title>Q&A: a < b&#0;</title><link>https://a.example/?a=1&b=2</link><description>a<br><b>b</b></description></item>
             <item><guid>https://a.example/2</guid><title>It&rsquo;s&nbsp;here</title></item>
             <item><title><![CDATA[It&#8217;s <b>here</b> &amp; now]]></title></item>",
        ))
        .unwrap();
        assert_eq!(
            Vec::from_iter(entries.iter().map(|it| &it["title"])),
            ["Q&A: a < b&#0;", "It’s\u{a0}here", "It’s here & now"]
        );
        assert_eq!([&entries[0]["link"], &entries[1]["link"]], ["https://a.example/?a=1&b=2", "https://a.example/2"]);
        assert_eq!(entries[0]["summary"], "a\nb");
        let json = json!({ "version": "https://jsonfeed.org/version/1", "title": "B", "items": [{ "id": 5 }] });
        assert_eq!(read(json.to_string()).unwrap()[0]["id"], "5");
    }

    #[test]
    fn a_feed_that_would_not_fit_in_memory_is_refused() {
        assert!(read(rss(&"<item/>".repeat(MAX_ELEMENTS))).unwrap_err().contains("300000 elements"));
        assert!(read(format!("{{\"items\":[{}{{}}]}}", "{},".repeat(300_000))).unwrap_err().contains("300000 lists"));
    }

    #[test]
    fn a_declared_charset_is_decoded_once() {
        let feed = [
            &b"<?xml version='1.0' encoding='ISO-8859-1'?>"[..],
            &rss("<item><title>caf~</title></item>").into_bytes(),
        ];
        let feed = Vec::from_iter(feed.concat().into_iter().map(|byte| if byte == b'~' { 0xE9 } else { byte }));
        assert_eq!(read(feed).unwrap()[0]["title"], "café");
    }

    #[test]
    fn what_is_no_whole_feed_is_refused_with_its_cause() {
        for (body, cause) in [
            ("<html><body><p>Sign in</body></html>".to_owned(), "no RSS, Atom or JSON feed"),
            (rss("<item><title>A</title></item>").replace("</channel></rss>", ""), "cut off"),
            (rss(&"<a>".repeat(100_000)), "deep"),
        ] {
            assert!(read(body).unwrap_err().contains(cause), "{cause}");
        }
    }
}

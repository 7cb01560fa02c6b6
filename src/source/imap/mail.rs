//! A mail's bytes as the fields that rules read.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::Timestamp;
use mail_parser::{Addr, Address, HeaderName, Message, MessageParser, MessagePart, MimeHeaders, PartType};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::effect::imap::Fetched;
use crate::inbound::mail::{bare_address, without_quotes_and_comments};
use crate::lang::html::plain_text;
use crate::lang::value::truncate;
use crate::pattern;

/// Each line of a head and each part takes far more memory than bytes.
const MAX_LINES: usize = 1_000_000;
const MAX_PARTS: usize = 20_000;
/// How much of its decoded text or HTML is read, unless the body may be longer. Tidying makes several copies.
const MAX_READ_BYTES: usize = 4 << 20;
const MAX_HEADER_CHARACTERS: usize = 2000;
const SNIPPET_CHARACTERS: usize = 200;
/// Goes before the type of an attached mail, so that the parser, which has no bound on depth, does not go into it.
const UNOPENED: &str = "x-unopened-";

/// What a source knows of its mails besides their bytes.
pub struct Settings {
    pub mailbox: String,
    pub max_bytes: usize,
    pub auth_server: Option<String>,
}

/// One of a payload's `messages`. `category` is Gmail's tab.
pub fn fields(mail: &Fetched, category: Option<&str>, settings: &Settings) -> Result<Value, String> {
    let content = mail.content.as_deref().unwrap_or_default();
    let lines = || content.split(|byte| *byte == b'\n');
    if lines().count() > MAX_LINES || lines().filter(|line| line.starts_with(b"--")).count() > MAX_PARTS {
        return Err(format!("it has more than {MAX_LINES} lines or {MAX_PARTS} parts"));
    }
    let mended = with_charsets_put_right(with_last_part_ended(with_attached_mails_closed(content).into_owned()));
    let message = MessageParser::new().parse(&mended);
    let message = message.filter(|message| !message.parts.is_empty() && !message.headers().is_empty());
    let message = message.ok_or("it has no headers")?;
    let (text, is_cut) = text(&message, MAX_READ_BYTES.max(2 * settings.max_bytes));
    let text = text.replace(UNOPENED, "");
    let body = &text[..text.floor_char_boundary(settings.max_bytes)];
    let words = text.split_whitespace().take(SNIPPET_CHARACTERS);
    let own_id = || hex::encode(&Sha256::digest(content)[..12]);
    let first_id = message.references().as_text_list().and_then(|ids| ids.first().map(|id| &**id));
    let first_id = first_id.or(message.in_reply_to().as_text()).or(message.message_id());
    let own_thread = || first_id.map_or_else(own_id, |id| hex::encode(&Sha256::digest(id)[..12]));
    let from_address = from_address(&message);
    let header = |text: &str| truncate(text, MAX_HEADER_CHARACTERS).into_owned();
    let date = message.date().map(mail_parser::DateTime::to_rfc3339).filter(|date| date.parse::<Timestamp>().is_ok());
    let date = date
        .or_else(|| Some(jiff::fmt::rfc2822::parse(message.header_raw("Date")?.trim()).ok()?.timestamp().to_string()));
    let list_id =
        message.header_raw("List-Id").map(|id| id.rsplit('<').next().unwrap_or(id).trim().trim_end_matches('>'));
    Ok(json!({
        "id": mail.gmail_id.map_or_else(own_id, |id| format!("{id:x}")),
        "threadId": mail.gmail_thread.map_or_else(own_thread, |id| format!("{id:x}")),
        "from": header(&shown(message.from())),
        "to": header(&shown(message.to())),
        "subject": header(message.subject().unwrap_or_default()),
        "date": date.or(mail.received.map(|time| time.to_string())),
        "snippet": truncate(&Vec::from_iter(words).join(" "), SNIPPET_CHARACTERS),
        "body": body,
        "bodyTruncated": is_cut || body.len() < text.len() || content.len() >= super::download::MAX_MAIL_BYTES,
        "labels": labels(mail, category, &settings.mailbox),
        "verified": settings.auth_server.as_deref().zip(from_address.as_deref()).is_some_and(|(server, from)| has_passed(&message, server, from)),
        "fromAddress": from_address,
        "listId": list_id.map(header),
        "attachments": Vec::from_iter(message.attachments().map(attachment)),
    }))
}

/// The parser drops a last part that no boundary ends.
fn with_last_part_ended(mut content: Vec<u8>) -> Vec<u8> {
    let is_multipart = MessageParser::new().parse_headers(&content).is_some_and(|head| {
        !head.parts.is_empty() && head.content_type().is_some_and(|kind| kind.ctype() == "multipart")
    });
    if is_multipart && !content.trim_ascii_end().ends_with(b"--") {
        let boundaries = pattern!(bytes r#"(?i-u);\s*boundary=(?:"([^"\r\n]+)"|([^\s;"]+))"#).captures_iter(&content);
        let ends = Vec::from_iter(boundaries.map(|found| [b"\r\n--", found.extract::<1>().1[0], b"--"].concat()));
        content.extend(ends.into_iter().rev().flatten());
    }
    content.extend(b"\r\n");
    content
}

/// Renames the common misnomers, in the heads only: a text may quote one.
fn with_charsets_put_right(content: Vec<u8>) -> Vec<u8> {
    let misnomers = pattern!(bytes r#"(?i-u);\s*charset="?(us-ascii|cp932|cp949)"?"#);
    let Some(message) = misnomers.is_match(&content).then(|| MessageParser::new().parse(&content)).flatten() else {
        return content;
    };
    let types = message.parts.iter().flat_map(|part| &part.headers).filter(|it| it.name == HeaderName::ContentType);
    let heads = BTreeMap::from_iter(types.map(|it| (it.offset_start as usize, it.offset_end as usize)));
    let is_utf8 = std::str::from_utf8(&content).is_ok();
    let rename = |found: &regex::bytes::Captures| {
        let start = found.get_match().start();
        let is_in_head = heads.range(..=start).next_back().is_some_and(|(_, end)| start < *end);
        match found[1].to_ascii_lowercase().as_slice() {
            b"us-ascii" if is_in_head && is_utf8 => b"; charset=utf-8".to_vec(),
            b"cp932" if is_in_head => b"; charset=shift_jis".to_vec(),
            b"cp949" if is_in_head => b"; charset=euc-kr".to_vec(),
            _ => found[0].to_vec(),
        }
    };
    misnomers.replace_all(&content, rename).into_owned()
}

fn with_attached_mails_closed(content: &[u8]) -> Cow<'_, [u8]> {
    let types = pattern!(bytes r"(?im-u)^[ \t]*content-type\s*:(?:[^;\n]|\n[ \t])*");
    let words = pattern!(r"(?i-u)\b(?:message|digest)\b");
    types.replace_all(content, |found: &regex::bytes::Captures| match std::str::from_utf8(&found[0]) {
        Ok(header) => words.replace_all(header, format!("{UNOPENED}$0")).as_bytes().to_vec(),
        Err(_) => b"Content-Type: application/octet-stream".to_vec(),
    })
}

/// The plain parts, unless they are blank, as some senders' are who only mean their HTML. With whether they had more
/// than `most` bytes, which are not read.
fn text(message: &Message, most: usize) -> (String, bool) {
    let joined = |parts: &mut dyn Iterator<Item = &MessagePart>| {
        let (mut texts, mut room, mut is_cut) = (Vec::new(), most, false);
        for part in parts {
            let (whole, tidy): (Cow<str>, fn(&str) -> String) = match &part.body {
                PartType::Text(text) => (Cow::Borrowed(text), |text| text.replace("\r\n", "\n")),
                PartType::Html(html) if html.len() > room => (without_pictures(html, room), plain_text),
                PartType::Html(html) => (Cow::Borrowed(html), plain_text),
                _ => continue,
            };
            let read = &whole[..whole.floor_char_boundary(room)];
            (room, is_cut) = (room - read.len(), is_cut || read.len() < whole.len());
            texts.push(tidy(read));
        }
        (texts.join("\n").trim().to_owned(), is_cut)
    };
    // An invitation may have nothing else.
    let mut nameless = message.attachments().filter(|part| part.attachment_name().is_none());
    let choices: [&mut dyn Iterator<Item = _>; _] =
        [&mut message.text_bodies(), &mut message.html_bodies(), &mut nameless];
    choices.into_iter().map(joined).find(|(text, is_cut)| *is_cut || !text.is_empty()).unwrap_or_default()
}

/// Leaves out the data of pictures that are written into it, and stops once it has more than `most` bytes.
fn without_pictures(html: &str, most: usize) -> Cow<'_, str> {
    let mut kept = String::new();
    for between in pattern!(r";base64,[A-Za-z0-9+/=\r\n]+").split(html) {
        kept += &between[..between.ceil_char_boundary(most + 1 - kept.len())];
        if kept.len() > most {
            break;
        }
    }
    kept.into()
}

/// A name that could pass for an address is put in quotes.
fn shown(addresses: Option<&Address>) -> String {
    let one = |it: &Addr| match (it.name(), it.address()) {
        (Some(name), Some(address)) if name.contains(['<', '>', '@', ',', '"', '(']) => {
            format!("{} <{address}>", json!(name))
        }
        (Some(name), Some(address)) => format!("{name} <{address}>"),
        (name, address) => address.or(name).unwrap_or_default().to_owned(),
    };
    Vec::from_iter(addresses.into_iter().flat_map(Address::iter).map(one)).join(", ")
}

/// The undecoded values of the headers with this name, topmost first.
fn raw_headers<'a>(message: &'a Message, name: &'a str) -> impl Iterator<Item = Cow<'a, str>> {
    let headers = message.headers().iter().filter(move |header| header.name().eq_ignore_ascii_case(name));
    let bytes = headers.filter_map(|it| message.raw_message.get(it.offset_start as usize..it.offset_end as usize));
    bytes.map(String::from_utf8_lossy)
}

/// Of two `From` headers, a server may have checked either.
fn from_address(message: &Message) -> Option<String> {
    let mut headers = raw_headers(message, "From");
    headers.next().filter(|_| headers.next().is_none()).and_then(|from| bare_address(&from))
}

/// Whether `server` found DMARC to pass for this sender. It puts its header above any that the sender wrote.
fn has_passed(message: &Message, server: &str, from: &str) -> bool {
    let is_its_own = |header: &str| {
        header
            .split(|c: char| c == ';' || c == '(' || c.is_whitespace())
            .find(|word| !word.is_empty())
            .is_some_and(|id| id.eq_ignore_ascii_case(server))
    };
    let own = raw_headers(message, "Authentication-Results").find(|header| is_its_own(header));
    let results = own.and_then(|header| without_quotes_and_comments(&header)).unwrap_or_default().to_lowercase();
    let is_for_sender = |result: &str| {
        let checked = pattern!(r"\bheader\.from\s*=\s*(\S+)").captures(result);
        checked.is_none_or(|checked| checked[1].rsplit('@').next() == from.rsplit('@').next())
    };
    let mut verdicts = results.split(';').map(str::trim).filter(|result| result.starts_with("dmarc")).peekable();
    verdicts.peek().is_some()
        && verdicts.all(|it| pattern!(r"^dmarc\s*=\s*pass(\s|$)").is_match(it) && is_for_sender(it))
}

/// Under the names that Gmail's API, and so gog, gives them.
fn labels(mail: &Fetched, category: Option<&str>, mailbox: &str) -> Vec<String> {
    let has_flag = |flag: &str| mail.flags.iter().any(|given| given.eq_ignore_ascii_case(flag));
    // Gmail leaves out the label that is being read. Its own folders are no labels.
    let own = if mailbox.eq_ignore_ascii_case("INBOX") { "INBOX" } else { mailbox };
    let own = Some(own.to_owned()).filter(|_| mail.gmail_labels.is_none() || !own.starts_with('['));
    let keywords = Vec::from_iter(mail.flags.iter().filter(|flag| !flag.starts_with(['\\', '$'])).cloned());
    let given = mail.gmail_labels.clone().unwrap_or(keywords).into_iter();
    let given = given.map(|label| label.strip_prefix('\\').map_or(label.clone(), str::to_uppercase));
    let states = [(!has_flag("\\Seen"), "UNREAD"), (has_flag("\\Flagged"), "STARRED")];
    let states =
        states.into_iter().filter(|(holds, _)| *holds).map(|(_, label)| label).chain(category).map(String::from);
    indexmap::IndexSet::<_>::from_iter(own.into_iter().chain(given).chain(states)).into_iter().collect()
}

fn attachment(part: &MessagePart) -> Value {
    let kind = part.content_type().map(|it| format!("{}/{}", it.ctype(), it.subtype().unwrap_or_default()));
    let kind = kind.map_or("text/plain".into(), |kind| kind.replace(UNOPENED, ""));
    let name = part.attachment_name().map(|name| truncate(name, 255));
    let mut shown = json!({ "name": name, "type": truncate(&kind, 255), "size": part.len() });
    if part.content_id().is_some() && !part.content_disposition().is_some_and(|it| it.is_attachment()) {
        shown["inline"] = json!(true);
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(content: impl AsRef<[u8]>) -> Value {
        let mail = Fetched { content: Some(content.as_ref().to_vec()), ..Fetched::default() };
        let settings = Settings { mailbox: "INBOX".into(), max_bytes: 40, auth_server: Some("mx.example.com".into()) };
        fields(&mail, None, &settings).unwrap_or_else(Value::from)
    }

    #[test]
    fn only_the_servers_own_topmost_verdict_on_this_sender_verifies() {
        let pass = "mx.example.com;\r\n spf=pass; dmarc=pass (p=REJECT) header.from=example.org";
        let verified = |results: &[&str], more: &str| {
            let results = String::from_iter(results.iter().map(|it| format!("Authentication-Results: {it}\r\n")));
            read(format!("{results}From: Ana <ana@example.org>\r\n{more}\r\nHi"))["verified"] == true
        };
        assert!(verified(&[pass], ""));
        assert!(verified(&["relay.example.com; dmarc=fail", pass], ""));
        assert!(!verified(&[pass], "From: eve@example.net\r\n"));
        for results in [
            &["mx.example.com; dmarc=fail header.from=example.org", pass][..],
            &["mx.example.com; spf=pass", pass],
            &["mx.example.com.example.net; dmarc=pass"],
            &["mx.example.com; dmarc=pass header.from=example.net"],
            &["mx.example.com; dmarc=passed"],
            &[r#"mx.example.com; spf=pass smtp.mailfrom="a; dmarc=pass "@example.net"#],
            &["mx.example.com; spf=none (a; dmarc=pass )"],
            &[],
        ] {
            assert!(!verified(results, ""), "{results:?}");
        }
    }

    #[test]
    fn a_long_text_is_cut_between_characters_and_says_so() {
        let mail = read(format!("Subject: a\r\nContent-Type: text/plain; charset=utf-8\r\n\r\na{}", "é".repeat(30)));
        assert_eq!((&mail["body"], &mail["bodyTruncated"]), (&json!(format!("a{}", "é".repeat(19))), &json!(true)));
    }

    #[test]
    fn only_the_start_of_a_huge_text_is_read_but_pictures_in_it_do_not_count() {
        let read = |html: String| {
            let mail = read(format!("Content-Type: text/html\r\n\r\n{html}"));
            json!([mail["body"], mail["bodyTruncated"]])
        };
        let filler = "A".repeat(MAX_READ_BYTES);
        assert_eq!(read(format!("Hi <img src='data:image/png;base64,{filler}'>there")), json!(["Hi there", false]));
        assert_eq!(read(format!("Hi <!--{filler}-->there")), json!(["Hi", true]));
    }

    #[test]
    fn an_attached_mail_is_listed_and_not_opened_however_deep_it_goes() {
        let inner = "Content-Type: message/rfc822\r\n\r\n".repeat(100_000);
        let mail = read(format!(
            "Subject: a\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\r\nContent-Type: message/x\r\n--b\r\n{inner}\r\n--b--\r\n"
        ));
        assert_eq!(
            (&mail["body"], &mail["attachments"][0]["type"]),
            (&json!("Content-Type: message/x"), &json!("message/rfc822"))
        );
    }

    #[test]
    fn a_mail_that_bends_the_rules_is_read_all_the_same() {
        let unclosed =
            read("Content-Type: multipart/mixed; boundary=B\r\n\r\n--B\r\nContent-Type: text/plain\r\n\r\nHi");
        assert_eq!((&unclosed["body"], &unclosed["attachments"]), (&json!("Hi"), &json!([])));
        assert_eq!(read("Content-Type: text/plain; charset=us-ascii\r\n\r\nGrüße")["body"], "Grüße");
        assert_eq!(read(b"Content-Type: text/plain; charset=CP932\r\n\r\n\x93\xfa\x96\x7b")["body"], "日本");
        assert_eq!(read("Content-Type: text/calendar\r\n\r\nSUMMARY:Tea")["body"], "SUMMARY:Tea");
        assert_eq!(read("Date: Mon, 5 Jan 2026 10:00 EST\r\n\r\n")["date"], "2026-01-05T15:00:00Z");
        assert_eq!(read("Date: 31 Feb 2026 10:00:00 +0000\r\n\r\n")["date"], Value::Null);
    }

    #[test]
    fn a_charset_that_the_text_quotes_stays() {
        let quote = "Content-Type: a/b; charset=us-ascii é";
        let head = "Content-Type: multipart/mixed; boundary=B\r\n\r\n--B\r\nContent-Type: text/plain; charset=us-ascii";
        assert_eq!(read(format!("{head}\r\n\r\n{quote}"))["body"], quote);
    }

    #[test]
    fn what_is_no_mail_or_has_too_many_parts_is_refused() {
        ["", "just some text\n", "\nbody"].into_iter().for_each(|mail| assert_eq!(read(mail), "it has no headers"));
        assert!(
            read(format!("Subject: a\r\n\r\n{}", "--b\r\n".repeat(MAX_PARTS + 1))).as_str().unwrap().contains("parts")
        );
    }
}

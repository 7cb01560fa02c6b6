//! What reads the answers of other services.

use openclaw::parsers::{Feed, Fetched, Page, PageReader, cut, mail, names, scaffolding};

/// The text keeps to its limit, and only the server's word verifies. In Latin-1, so that any byte can occur.
pub fn mail(text: &str) {
    let mail = Fetched { content: Some(text.chars().map(|it| it as u8).collect()), ..Fetched::default() };
    let settings = mail::Settings { mailbox: "INBOX".into(), max_bytes: 99, auth_server: Some("mx".into()) };
    if let Ok(fields) = mail::fields(&mail, None, &settings) {
        assert!(fields["body"].as_str().unwrap().len() <= 99);
        assert!(fields["verified"] == false || fields["fromAddress"].is_string());
    }
}

/// The same entries each time, and no credential of the feed's address in any.
pub fn feed(text: &str) {
    let (url, status) = ("https://me:9Qk2Zr7V@a.example/feed?key=9Qk2Zr7V".parse().unwrap(), http::StatusCode::OK);
    let page = Page { url, status, headers: Default::default(), body: text.to_owned().into() };
    let read = || Vec::from_iter(Feed.entries(&page).into_iter().flatten().map(|entry| (entry.key, entry.payload)));
    let entries = read();
    assert!(entries == read());
    assert!(text.contains("9Qk") || entries.iter().all(|(_, payload)| !format!("{payload:?}").contains("9Qk2Zr7V")));
}

/// A diff and a log are cut to their room, a mailbox's name reads back, and a model's reply is read without a panic.
pub fn answers(text: &str) {
    const ROOM: usize = 2048;
    let long = text.repeat(1 + 2 * ROOM / text.len().max(1));
    let mut reader = cut::LogReader::new(text.into(), ROOM);
    reader.push(long.as_bytes());
    let log = reader.finish();
    assert!(cut::diff(&long, ROOM, true).len() <= ROOM && cut::logs(&[log], 1, ROOM).len() <= ROOM);
    let quoted = names::quoted(text);
    assert_eq!(names::decoded(&quoted[1..quoted.len() - 1]), text);
    names::decoded(text);
    scaffolding::remove(text);
}

/// The next page, which gets the same credentials, is on the same server.
pub fn link(text: &str) {
    let (url, status): (url::Url, _) = ("https://a.example/list".parse().unwrap(), http::StatusCode::OK);
    let headers = text.parse().into_iter().map(|link| (http::header::LINK, link)).collect();
    let next = Page { url: url.clone(), status, headers, body: Default::default() }.next(&url);
    assert!(next.ok().flatten().is_none_or(|next| next.host() == url.host()));
}

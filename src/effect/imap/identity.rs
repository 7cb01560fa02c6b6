//! What a mail is known by, in any folder and under any UID.

use jiff::Timestamp;
use mail_parser::{Message, MessageParser};

use super::connection::{Connection, Fetched, ImapError};
use crate::event::action::MailPlace;
use crate::store::{DedupeKey, KeyDigest};

const MAX_HEAD_BYTES: usize = 256 << 10;

/// What [`fingerprint`] and [`sent_time`] need of the mails that `command` names.
pub async fn outlines(server: &mut Connection, command: &str) -> Result<Vec<Fetched>, ImapError> {
    let items = if server.is_gmail {
        "X-GM-MSGID"
    } else {
        "RFC822.SIZE BODY.PEEK[HEADER.FIELDS (MESSAGE-ID DATE FROM SUBJECT)]"
    };
    server.fetch(&format!("{command} (UID INTERNALDATE {items})")).await
}

pub fn fingerprint(mail: &Fetched) -> KeyDigest {
    if let Some(id) = mail.gmail_id {
        return DedupeKey::digest(&["gmail", &id.to_string()]);
    }
    let head = head(mail).unwrap_or_default();
    let header = |name| head.parts.first().and_then(|_| head.header_raw(name)).unwrap_or_default().trim();
    let [id, date, from, subject] = ["Message-ID", "Date", "From", "Subject"].map(header);
    // A move to another server may change the size.
    DedupeKey::digest(&[id, date, from, subject, &if id.is_empty() { mail.size.to_string() } else { String::new() }])
}

pub fn place(mail: &Fetched) -> MailPlace {
    let search = match (mail.gmail_id, head(mail).as_ref().and_then(Message::message_id)) {
        (Some(id), _) => format!("X-GM-MSGID {id}"),
        (_, Some(id)) if is_message_id(id) => format!("HEADER Message-ID \"{id}\""),
        _ => format!("LARGER {} SMALLER {}", mail.size.saturating_sub(1), mail.size.saturating_add(1)),
    };
    MailPlace { uid: mail.uid, fingerprint: hex::encode(fingerprint(mail)), search }
}

/// Whether it can stand as it is in a command and in a header.
pub fn is_message_id(id: &str) -> bool {
    (1..500).contains(&id.len()) && id.chars().all(|c| c.is_ascii_graphic() && !"\"\\<>".contains(c))
}

pub fn sent_time(mail: &Fetched) -> Option<Timestamp> {
    Timestamp::from_second(head(mail)?.date()?.to_timestamp()).ok()
}

pub fn head(mail: &Fetched) -> Option<Message<'_>> {
    let content = mail.content.as_deref()?;
    MessageParser::new()
        .parse_headers(&content[..content.len().min(MAX_HEAD_BYTES)])
        .filter(|head| !head.parts.is_empty())
}

//! A mail's bytes, fetched in pieces. They wait on disk, so that many mailboxes with large mails hold little memory.

use std::io::{self, Write};

use crate::effect::imap::{Connection, Fetched, ImapError};
use crate::event::weight_of;
use crate::remote::ReadError;
use crate::spool::{self, Spool};

/// Of a larger mail, only the start is read.
pub const MAX_MAIL_BYTES: usize = 32 << 20;
/// The library holds each answer whole, and keeps a buffer of that size.
const PIECE_BYTES: usize = 512 << 10;

/// A mail that has arrived.
pub struct Download {
    /// Without its content.
    mail: Fetched,
    content: Spool,
    length: usize,
    pub weight: usize,
}

/// `None` if the mail has gone.
pub async fn download(server: &mut Connection, uid: u32) -> Result<Option<Download>, ImapError> {
    let gmail = if server.is_gmail { " X-GM-MSGID X-GM-THRID X-GM-LABELS" } else { "" };
    let (mut content, mut length, mut weight) = (spool::new(spool::SMALL_BYTES), 0, 0);
    let mut size = 0;
    loop {
        let items = format!("UID FLAGS INTERNALDATE RFC822.SIZE{gmail} BODY.PEEK[]<{length}.{PIECE_BYTES}>");
        let found = server.fetch(&format!("UID FETCH {uid} ({items})")).await?;
        let Some(mut mail) = found.into_iter().find(|mail| mail.uid == uid) else { return Ok(None) };
        let piece = mail.content.take().unwrap_or_default();
        content.write_all(&piece).map_err(|error| ImapError::Transient(ReadError::Disk(error).to_string()))?;
        length += piece.len();
        weight += weight_of(&piece);
        size = size.max(mail.size as usize);
        // Some servers only estimate `RFC822.SIZE`, so it does not tell where the end is.
        if piece.len() != PIECE_BYTES || length >= MAX_MAIL_BYTES {
            let has_gone = length < size.clamp(1, MAX_MAIL_BYTES) && !server.has_mail(uid).await?;
            return Ok((!has_gone).then_some(Download { mail, content, length, weight }));
        }
    }
}

impl Download {
    pub fn read(mut self) -> io::Result<Fetched> {
        Ok(Fetched { content: Some(spool::read(&mut self.content, 0..self.length as u64)?), ..self.mail })
    }
}

//! A reply that is left in Drafts, in the thread of the mail that it answers.

use mail_builder::MessageBuilder;
use mail_builder::headers::address::Address;
use mail_parser::HeaderValue;

use super::connection::{Connection, ImapError};
use super::folders::Folders;
use super::{failure, identity};
use crate::config::sources::Mailbox;
use crate::event::{JobError, JobId};
use crate::pattern;

const MAX_REFERENCES: usize = 20;
const MAX_RECIPIENTS: usize = 20;
const OWN_ID: &str = "@openclaw.invalid";

/// A reply, ready to be saved.
pub struct Reply {
    /// Its job's, so that a retry finds it.
    id: String,
    content: String,
}

/// To the mail with this UID in the open folder.
pub async fn compose(
    server: &mut Connection,
    uid: u32,
    mailbox: &Mailbox,
    text: &str,
    job: JobId,
) -> Result<Reply, JobError> {
    let fields = "FROM TO REPLY-TO SUBJECT MESSAGE-ID REFERENCES IN-REPLY-TO";
    let fetched =
        server.fetch(&format!("UID FETCH {uid} (UID BODY.PEEK[HEADER.FIELDS ({fields})])")).await.map_err(failure)?;
    let head = fetched.iter().find(|mail| mail.uid == uid).and_then(identity::head).unwrap_or_default();
    let one_line = |text: &str| text.replace(char::is_control, " ");
    if head.message_id().is_some_and(|id| id.ends_with(OWN_ID)) {
        return Err(JobError::Failed("the mail is one of our own drafts".into()));
    }
    // Without their names, which could pass for other addresses.
    let addresses = |list: Option<&mail_parser::Address>| {
        let all = list.into_iter().flat_map(|list| list.iter()).filter_map(|it| it.address());
        let plain = all.filter(|it| pattern!(r#"^[^\s\p{Cc}<>,;"@]+@[^\s\p{Cc}<>,;"@]+$"#).is_match(it));
        Some(Vec::from_iter(plain.take(MAX_RECIPIENTS).map(|it| Address::from(it.to_owned()))))
            .filter(|all| !all.is_empty())
    };
    let to = addresses(head.reply_to()).or_else(|| addresses(head.from())).map(Address::new_list);
    let to = to.ok_or_else(|| JobError::Failed("the mail has no address to reply to".into()))?;
    let own = mailbox.user.contains('@').then(|| Address::from(mailbox.user.clone()));
    let own = own.or_else(|| addresses(head.to())?.into_iter().next());

    let ids =
        |header: &HeaderValue| Vec::from_iter(header.as_text_list().into_iter().flatten().map(|id| id.to_string()));
    let mut references =
        Some(ids(head.references())).filter(|all| !all.is_empty()).unwrap_or_else(|| ids(head.in_reply_to()));
    references.extend(head.message_id().map(str::to_owned));
    references.retain(|id| identity::is_message_id(id));
    // The first names the thread, so it stays with the latest.
    if references.len() > MAX_REFERENCES {
        references.drain(1..references.len() - MAX_REFERENCES);
    }
    let subject = one_line(head.subject().unwrap_or_default());
    let prefix = if pattern!(r"(?i)^\s*re:").is_match(&subject) { "" } else { "Re: " };
    let id = format!("{job}{OWN_ID}");
    let mut reply =
        MessageBuilder::new().message_id(id.as_str()).to(to).subject(format!("{prefix}{subject}")).text_body(text);
    if let Some(own) = own {
        reply = reply.from(own);
    }
    if let Some(answered) = head.message_id().filter(|id| identity::is_message_id(id)) {
        reply = reply.in_reply_to(answered);
    }
    if !references.is_empty() {
        reply = reply.references(references);
    }
    let content =
        reply.write_to_string().map_err(|error| JobError::Failed(format!("the draft cannot be written: {error}")))?;
    Ok(Reply { id, content })
}

impl Reply {
    /// Unless an earlier try has.
    pub async fn save(&self, server: &mut Connection, folders: &Folders) -> Result<(), ImapError> {
        let drafts = folders.drafts().map_err(ImapError::Refused)?;
        folders.create(server, &drafts).await?;
        server.examine(&drafts).await?;
        if server.search(&format!("HEADER Message-ID \"{}\"", self.id)).await?.is_empty() {
            server.append(&drafts, "\\Draft \\Seen", &self.content).await?;
        }
        Ok(())
    }
}

//! One connection to an IMAP server. Each command's outcome is checked, which the library's own helpers do not all do.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_imap::error::Error;
use async_imap::imap_proto::{AttributeValue, Capability, MailboxDatum, RequestId, Response, ResponseCode, Status};
use async_imap::{Client, Session};
use jiff::Timestamp;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::folders::Folder;
use super::names;
use crate::config::sources::{Mailbox, Tls};
use crate::event::JobError;
use crate::lang::value::truncate;
use crate::pattern;

const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + std::fmt::Debug {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + std::fmt::Debug> Stream for T {}

/// Why a command failed.
pub enum ImapError {
    /// The server turned it down, or answered what cannot be read. It may well do so again.
    Refused(String),
    /// The connection is at fault, or the server says that the trouble will pass.
    Transient(String),
}

impl From<ImapError> for JobError {
    fn from((ImapError::Refused(why) | ImapError::Transient(why)): ImapError) -> Self {
        Self::retry(why)
    }
}

/// Where a mailbox stands.
#[derive(Clone, Copy)]
pub struct MailboxStatus {
    /// UIDs mean nothing once this has changed.
    pub validity: u32,
    pub count: u32,
    pub next_uid: Option<u32>,
}

/// What the server gave of one mail.
#[derive(Default)]
pub struct Fetched {
    pub uid: u32,
    pub flags: Vec<String>,
    pub received: Option<Timestamp>,
    pub size: u32,
    /// As much as was asked for.
    pub content: Option<Vec<u8>>,
    pub gmail_id: Option<u64>,
    pub gmail_thread: Option<u64>,
    pub gmail_labels: Option<Vec<String>>,
}

/// A connection that is logged in.
pub struct Connection {
    session: Session<Box<dyn Stream>>,
    pub has_idle: bool,
    pub has_move: bool,
    pub is_gmail: bool,
    /// Whether the folder that is open for changes stores new keywords.
    pub keeps_keywords: bool,
    /// The server has told of a new mail since the mailbox was last examined.
    has_news: bool,
    count: u32,
}

impl Connection {
    pub async fn open(mailbox: &Mailbox) -> Result<Self, JobError> {
        let place = format!("{}:{}", mailbox.host, mailbox.port);
        let late = || JobError::retry(format!("{place} does not answer; check `port` and `tls`"));
        let greeted = timeout(LOGIN_TIMEOUT, connect(mailbox)).await.map_err(|_| late())?;
        let client = greeted.map_err(|why| JobError::retry(format!("cannot connect to {place}: {why}")))?;
        let login = timeout(LOGIN_TIMEOUT, client.login(&mailbox.user, mailbox.password.expose())).await;
        let session = login.map_err(|_| late())?.map_err(|(error, _)| login_error(error, mailbox))?;
        let mut connection = Self {
            session,
            has_idle: false,
            has_move: false,
            is_gmail: false,
            keeps_keywords: false,
            has_news: false,
            count: 0,
        };
        let mut offered = Vec::new();
        let note =
            |response: &Response| {
                if let Response::Capabilities(all) = response {
                    offered.extend(all.iter().filter_map(|it| {
                        if let Capability::Atom(name) = it { Some(name.to_uppercase()) } else { None }
                    }));
                }
            };
        connection.command("CAPABILITY", ANSWER_TIMEOUT, note).await?;
        let has = |name: &str| offered.iter().any(|offered| offered == name);
        (connection.has_idle, connection.has_move, connection.is_gmail) = (has("IDLE"), has("MOVE"), has("X-GM-EXT-1"));
        Ok(connection)
    }

    /// Opens the mailbox for reading only, so that nothing in it changes.
    pub async fn examine(&mut self, name: &str) -> Result<MailboxStatus, ImapError> {
        let (mut validity, mut next_uid) = (None, None);
        let note = |response: &Response| match response {
            Response::Data { outcome, .. } if let Some(ResponseCode::UidValidity(it)) = outcome.code => {
                validity = Some(it)
            }
            Response::Data { outcome, .. } if let Some(ResponseCode::UidNext(it)) = outcome.code => next_uid = Some(it),
            _ => {}
        };
        self.command(&format!("EXAMINE {}", names::quoted(name)), ANSWER_TIMEOUT, note).await?;
        self.has_news = false;
        let validity =
            validity.ok_or_else(|| ImapError::Refused("the server gives the mailbox no UIDVALIDITY".into()))?;
        Ok(MailboxStatus { validity, count: self.count, next_uid })
    }

    /// Opens a folder for changes.
    pub async fn select(&mut self, name: &str) -> Result<(), ImapError> {
        let mut keeps_keywords = true;
        let note = |response: &Response| {
            if let Response::Data { outcome, .. } = response
                && let Some(ResponseCode::PermanentFlags(flags)) = &outcome.code
            {
                keeps_keywords = flags.iter().any(|flag| flag == "\\*");
            }
        };
        self.command(&format!("SELECT {}", names::quoted(name)), ANSWER_TIMEOUT, note).await?;
        self.keeps_keywords = keeps_keywords;
        Ok(())
    }

    pub async fn list(&mut self) -> Result<Vec<Folder>, ImapError> {
        let mut folders = Vec::new();
        let note = |response: &Response| {
            if let Response::MailboxData(MailboxDatum::List(listed)) = response {
                folders.push(Folder {
                    name: names::decoded(&listed.name),
                    delimiter: listed.delimiter.as_deref().map_or("/".into(), names::decoded),
                    attributes: listed.name_attributes.iter().map(|it| it.clone().into_owned()).collect(),
                });
            }
        };
        self.command("LIST \"\" \"*\"", ANSWER_TIMEOUT, note).await?;
        Ok(folders)
    }

    /// A command of which only the outcome matters.
    pub async fn run(&mut self, command: &str) -> Result<(), ImapError> {
        self.command(command, ANSWER_TIMEOUT, |_| {}).await
    }

    pub async fn append(&mut self, folder: &str, flags: &str, mail: &str) -> Result<(), ImapError> {
        let command = format!("APPEND {} ({flags}) {{{}}}", names::quoted(folder), mail.len());
        let (tag, mut may_send) = (self.session.run_command(command).await.map_err(lost)?, false);
        while !may_send {
            self.read(&tag, ANSWER_TIMEOUT, &mut |response| may_send = matches!(response, Response::Continue(_)))
                .await?;
        }
        self.session.run_command_untagged(mail).await.map_err(lost)?;
        while !self.read(&tag, ANSWER_TIMEOUT, &mut |_| {}).await? {}
        Ok(())
    }

    /// The UIDs, in ascending order.
    pub async fn search(&mut self, criteria: &str) -> Result<Vec<u32>, ImapError> {
        let mut uids = Vec::new();
        let note = |response: &Response| {
            if let Response::MailboxData(MailboxDatum::Search(found)) = response {
                uids.extend(found);
            }
        };
        self.command(&format!("UID SEARCH {criteria}"), ANSWER_TIMEOUT, note).await?;
        uids.sort_unstable();
        uids.dedup();
        Ok(uids)
    }

    /// A mail that another client has removed stays listed, with no content, until the server may tell of that.
    pub async fn has_mail(&mut self, uid: u32) -> Result<bool, ImapError> {
        self.run("NOOP").await?;
        Ok(self.search(&format!("UID {uid}")).await?.contains(&uid))
    }

    /// `command` is a whole FETCH. A mail that has gone meanwhile is left out.
    pub async fn fetch(&mut self, command: &str) -> Result<Vec<Fetched>, ImapError> {
        // A server may spread one mail's items over several lines, and may tell of others' flags in between.
        let mut by_position = std::collections::BTreeMap::<u32, Fetched>::new();
        let mut done = Vec::new();
        let note = |response: &Response| match response {
            Response::Fetch(position, items) => {
                items.iter().for_each(|it| by_position.entry(*position).or_default().add(it))
            }
            Response::Expunge(_) => done.extend(std::mem::take(&mut by_position).into_values()),
            _ => {}
        };
        self.command(command, ANSWER_TIMEOUT, note).await?;
        done.extend(by_position.into_values());
        done.retain(|mail| mail.uid > 0 && (mail.content.is_some() || mail.received.is_some()));
        done.sort_by_key(|mail| mail.uid);
        Ok(done)
    }

    /// Returns once the server tells of a new mail, or after `longest`.
    pub async fn idle(&mut self, longest: Duration) -> Result<(), ImapError> {
        if self.has_news {
            return Ok(());
        }
        let tag = self.session.run_command("IDLE").await.map_err(lost)?;
        let mut is_idling = false;
        while !is_idling {
            let note = &mut |response: &Response| is_idling = matches!(response, Response::Continue(_));
            match self.read(&tag, ANSWER_TIMEOUT, note).await {
                Ok(false) => {}
                Ok(true) | Err(ImapError::Refused(_)) => {
                    self.has_idle = false;
                    return Ok(());
                }
                Err(fault) => return Err(fault),
            }
        }
        let listening = async {
            while !self.has_news {
                if self.read(&tag, longest + ANSWER_TIMEOUT, &mut |_| {}).await? {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        if timeout(longest, listening).await.unwrap_or(Ok(false))? {
            return Ok(());
        }
        self.session.run_command_untagged("DONE").await.map_err(lost)?;
        while !self.read(&tag, ANSWER_TIMEOUT, &mut |_| {}).await? {}
        Ok(())
    }

    async fn command(
        &mut self,
        line: &str,
        time_limit: Duration,
        mut note: impl FnMut(&Response) + Send,
    ) -> Result<(), ImapError> {
        let tag = self.session.run_command(line).await.map_err(lost)?;
        while !self.read(&tag, time_limit, &mut note).await? {}
        Ok(())
    }

    /// Reads one response, and gives whether it ends the command with this tag.
    async fn read(
        &mut self,
        own: &RequestId,
        time_limit: Duration,
        note: &mut (impl FnMut(&Response) + Send),
    ) -> Result<bool, ImapError> {
        let response = match timeout(time_limit, self.session.read_response()).await {
            Ok(Ok(Some(response))) => response,
            Ok(Ok(None)) => return Err(ImapError::Transient("the server closed the connection".into())),
            // The library's message quotes all that it could not parse, which may be a mail.
            Ok(Err(error)) if error.kind() == io::ErrorKind::Other => {
                return Err(ImapError::Refused("the server's answer is not valid IMAP".into()));
            }
            Ok(Err(error)) => return Err(lost(error)),
            Err(_) => return Err(ImapError::Transient("the server has stopped answering".into())),
        };
        match response.parsed() {
            Response::Done { tag, status: Status::Ok, .. } if tag == own => return Ok(true),
            Response::Done { outcome, .. } => return Err(refusal(outcome.information.as_deref().unwrap_or_default())),
            Response::Data { status: Status::Bye, outcome } => {
                let said = outcome.information.as_deref().unwrap_or_default();
                // Dovecot hangs up on a mail that it cannot read.
                return Err(if said.contains("FETCH failed") {
                    refusal(said)
                } else {
                    lost(format!("it said: {}", truncate(said, 200)))
                });
            }
            Response::MailboxData(MailboxDatum::Exists(count)) => (self.has_news, self.count) = (true, *count),
            other => note(other),
        }
        Ok(false)
    }
}

impl Fetched {
    fn add(&mut self, item: &AttributeValue) {
        match item {
            AttributeValue::Uid(uid) => self.uid = *uid,
            AttributeValue::Flags(flags) => self.flags = flags.iter().map(ToString::to_string).collect(),
            AttributeValue::InternalDate(date) => {
                self.received = Timestamp::strptime("%d-%b-%Y %H:%M:%S %z", date.trim()).ok()
            }
            AttributeValue::Rfc822Size(size) => self.size = *size,
            AttributeValue::BodySection { data, .. } => {
                self.content = Some(data.as_deref().unwrap_or_default().to_vec())
            }
            AttributeValue::GmailMsgId(id) => self.gmail_id = Some(*id),
            AttributeValue::GmailThrId(id) => self.gmail_thread = Some(*id),
            AttributeValue::GmailLabels(labels) => {
                self.gmail_labels = Some(labels.iter().map(|it| names::decoded(it)).collect())
            }
            _ => {}
        }
    }
}

/// The UIDs as a command lists them.
pub fn uid_set<'a>(uids: impl IntoIterator<Item = &'a u32>) -> String {
    Vec::from_iter(uids.into_iter().map(u32::to_string)).join(",")
}

fn lost(why: impl std::fmt::Display) -> ImapError {
    ImapError::Transient(format!("the connection was lost: {why}"))
}

/// The codes are those of RFC 5530, and Gmail's.
fn is_transient(said: &str) -> bool {
    pattern!(r"(?i)\[(UNAVAILABLE|INUSE|LIMIT|OVERQUOTA|THROTTLED)\]|too many|exceeded|try again").is_match(said)
}

fn refusal(said: &str) -> ImapError {
    let why = format!("the server says: {}", truncate(said, 200));
    if is_transient(said) { ImapError::Transient(why) } else { ImapError::Refused(why) }
}

fn login_error(error: Error, mailbox: &Mailbox) -> JobError {
    let said = match &error {
        Error::No(shown) | Error::Bad(shown) => {
            pattern!(r#"info: Some\("(.*)"\)"#).captures(shown).map_or("", |it| it.extract::<1>().1[0])
        }
        Error::Validate(_) => "the user or the password holds a line break",
        _ => return JobError::retry("the connection was lost during the login"),
    };
    let said = truncate(&said.replace(mailbox.password.expose(), "[secret]"), 200).into_owned();
    if is_transient(&said) {
        return JobError::retry(format!("the server takes no login now: {said}"));
    }
    let advice =
        if mailbox.host == "imap.gmail.com" { "; Gmail takes an app password, not the account's own" } else { "" };
    JobError::paused("its password", format!("the server refused the login of {}: {said}{advice}", mailbox.user))
}

/// Up to the server's greeting, and encrypted unless `tls` is off.
async fn connect(mailbox: &Mailbox) -> Result<Client<Box<dyn Stream>>, Box<dyn std::error::Error + Send + Sync>> {
    let socket = TcpStream::connect((mailbox.host.as_str(), mailbox.port)).await?;
    socket.set_nodelay(true)?;
    let encrypt = async |plain: Box<dyn Stream>| {
        let connector = tokio_rustls::TlsConnector::from(Arc::new(crate::tls::client(mailbox.ca_file.as_deref())?));
        let encrypted = connector.connect(mailbox.host.clone().try_into()?, plain).await;
        let encrypted =
            encrypted.map_err(|error| format!("TLS failed, so check `tls`, `port` and `caFile`: {error}"))?;
        Ok::<Box<dyn Stream>, Box<dyn std::error::Error + Send + Sync>>(Box::new(encrypted))
    };
    let mut client =
        Client::new(if mailbox.tls == Tls::FromStart { encrypt(Box::new(socket)).await? } else { Box::new(socket) });
    match client.read_response().await.ok().flatten().as_ref().map(|greeting| greeting.parsed()) {
        Some(Response::Data { status: Status::Ok, .. }) => {}
        Some(Response::Data { outcome, .. }) => {
            return Err(
                format!("it says: {}", truncate(outcome.information.as_deref().unwrap_or_default(), 200)).into()
            );
        }
        _ => return Err("it does not greet as an IMAP server; check `port` and `tls`".into()),
    }
    if mailbox.tls == Tls::StartTls {
        client.run_command_and_check_ok("STARTTLS", None).await.map_err(|_| "it does not offer STARTTLS")?;
        client = Client::new(encrypt(client.into_inner()).await?);
    }
    Ok(client)
}

//! An account's folders, and which of them a mail may be put in.

use async_imap::imap_proto::NameAttribute;

use super::connection::{Connection, ImapError};
use super::names;
use crate::event::action::is_discarding;

/// One line of the server's list.
pub struct Folder {
    pub name: String,
    pub delimiter: String,
    pub attributes: Vec<NameAttribute<'static>>,
}

/// All that the server lists.
pub struct Folders(Vec<Folder>);

impl Folders {
    pub async fn list(server: &mut Connection) -> Result<Self, ImapError> {
        server.list().await.map(Self)
    }

    pub fn has(&self, name: &str) -> bool {
        name.eq_ignore_ascii_case("INBOX") || self.0.iter().any(|folder| folder.name == name)
    }

    /// Where Gmail has a mail that was archived.
    pub fn archive(&self) -> Option<&str> {
        self.with(&NameAttribute::All).next().map(|folder| folder.name.as_str())
    }

    pub fn drafts(&self) -> Result<String, String> {
        self.with(&NameAttribute::Drafts).next().map_or_else(|| self.target("Drafts"), |folder| Ok(folder.name.clone()))
    }

    fn with(&self, attribute: &NameAttribute<'static>) -> impl Iterator<Item = &Folder> {
        self.0.iter().filter(move |folder| folder.attributes.contains(attribute))
    }

    /// Refuses Trash, Junk and what is inside them, under whatever name the server has them.
    pub fn check(&self, name: &str) -> Result<(), String> {
        let (lower, mut bins) =
            (name.to_lowercase(), self.with(&NameAttribute::Trash).chain(self.with(&NameAttribute::Junk)));
        let is_in = |bin: &Folder| {
            let (whole, delimiter) = (bin.name.to_lowercase(), bin.delimiter.as_str());
            lower == whole
                || lower.starts_with(&format!("{whole}{delimiter}"))
                || whole.rsplit(delimiter).next() == Some(&lower)
        };
        match is_discarding(name) || bins.any(is_in) {
            true => Err(format!("`mail` never deletes or sends, so it does not take `{name}`")),
            false => Ok(()),
        }
    }

    /// The server's name for a folder as a rule writes it: in any case, and with `/` between its levels.
    pub fn target(&self, written: &str) -> Result<String, String> {
        let delimiter = self.0.first().map_or("/", |folder| &folder.delimiter);
        let written = if written.eq_ignore_ascii_case("INBOX") { "INBOX" } else { written };
        let (name, below_inbox) = (written.replace('/', delimiter), format!("INBOX{delimiter}"));
        let mut others = self.0.iter().filter(|folder| folder.name != "INBOX").peekable();
        // Some servers keep all folders below the inbox.
        let is_prefixed = others.peek().is_some() && others.all(|folder| folder.name.starts_with(&below_inbox));
        let is_relative = is_prefixed && !name.to_uppercase().starts_with("INBOX");
        let name = if is_relative { below_inbox + name.as_str() } else { name };
        let known = self.0.iter().find(|folder| folder.name.to_lowercase() == name.to_lowercase());
        let name = known.filter(|_| !self.has(&name)).map_or(name, |folder| folder.name.clone());
        self.check(&name).map(|()| name)
    }

    /// Unless it is there.
    pub async fn create(&self, server: &mut Connection, name: &str) -> Result<(), ImapError> {
        if self.has(name) {
            return Ok(());
        }
        server.run(&format!("CREATE {}", names::quoted(name))).await?;
        // Many mail programs show only those.
        match server.run(&format!("SUBSCRIBE {}", names::quoted(name))).await {
            Err(ImapError::Refused(_)) => Ok(()),
            other => other,
        }
    }
}

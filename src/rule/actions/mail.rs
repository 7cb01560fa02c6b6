//! `mail`. It works on its event's own mail, and never sends or deletes.

use schemars::JsonSchema;
use serde::Deserialize;

use super::JobTemplate;
use crate::diag::Span;
use crate::document::{List, Node};
use crate::event::action::{MailChange, is_discarding};
use crate::event::plan::Fault;
use crate::event::{Action, names};
use crate::lang::template::Template;
use crate::lang::value::truncate;
use crate::rule::compile::Compiler;
use crate::rule::outline::Outline;
use crate::rule::render::{JsonTemplate, Renderer};
use crate::rule::spec::Name;
use crate::rule::target::Target;

const MAX_NAME_BYTES: usize = 200;

/// Changes to a mail from an `imap` source.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MailSpec {
    /// A name or a list: Gmail's labels, and elsewhere keywords.
    #[schemars(with = "Option<List<String>>")]
    pub label: Option<Node>,
    /// A folder, which is made if it is missing. Never Trash or Junk.
    #[serde(rename = "move")]
    pub folder: Option<Name>,
    /// Marks it as read, or as unread.
    pub read: Option<bool>,
    /// The text of a reply, which is left in Drafts.
    pub draft: Option<Name>,
}

/// A compiled `mail`.
pub struct MailTemplate {
    labels: Option<JsonTemplate>,
    folder: Option<Template>,
    read: Option<bool>,
    draft: Option<Template>,
}

fn check_name(name: &str) -> Result<(), String> {
    match truncate(name, 60) {
        shown if is_discarding(name) => Err(format!("`mail` never deletes or sends, so it does not take `{shown}`")),
        shown if name.len() > MAX_NAME_BYTES || name.starts_with('\\') || name.contains(char::is_control) => {
            Err(format!("`{shown}` cannot be the name of a label or a folder"))
        }
        _ => Ok(()),
    }
}

impl Compiler<'_> {
    pub(super) fn mail(&mut self, spec: MailSpec, events: &[String], span: &Span) -> MailTemplate {
        if let MailSpec { label: None, folder: None, read: None, draft: None } = spec {
            self.problems.error_at(span, "missing-key", "`mail` needs `label`, `move`, `read` or `draft`");
        }
        self.only_on("mail", &[names::WEBHOOK], events, span);
        self.refuse_if_joined("mail", "put it in a rule of its own, and `emit` what is to be joined", span);
        let labels = spec.label.iter().flat_map(Node::one_or_many).filter_map(|it| Some((it.as_text()?, &it.span)));
        for (name, span) in labels.chain(spec.folder.iter().map(|it| (it.as_str(), &it.span))) {
            if !name.contains("{{") {
                self.check(check_name(name), "bad-value", span);
            }
        }
        let (labels, folder) = (spec.label.map(|names| self.names(&names)), self.optional_word(&spec.folder));
        MailTemplate { labels, folder, read: spec.read, draft: self.optional(&spec.draft) }
    }
}

impl JobTemplate for MailTemplate {
    fn target(&self) -> Target {
        Target::Mail
    }

    fn job(&self, renderer: &mut Renderer) -> Result<Action, Fault> {
        let labels = self.labels.as_ref().map(|names| renderer.names(names)).transpose()?.unwrap_or_default();
        let folder = self.folder.as_ref().map(|folder| renderer.whole(folder, "`move`")).transpose()?;
        labels.iter().chain(&folder).try_for_each(|name| check_name(name)).map_err(Fault::Refused)?;
        let draft = renderer.optional(&self.draft)?.map(|text| text.trimmed());
        if draft.as_ref().is_some_and(|text| text.is_blank()) {
            return Err(Fault::Refused("the draft is empty".into()));
        }
        let source = renderer.scope.event.path().unwrap_or_default().to_owned();
        Ok(Action::Mail(MailChange { source, draft, labels, read: self.read, folder }))
    }

    fn outline(&self) -> Option<Outline<'_>> {
        Some(Outline::Mail)
    }
}

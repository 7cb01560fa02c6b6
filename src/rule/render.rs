//! Fills a rule's templates for one firing.

use std::sync::Arc;

use serde_json::Value;

use super::RuleSet;
use super::guard::github;
use super::policy::{Policy, SessionChoice};
use crate::event::action::Content;
use crate::event::plan::Fault;
use crate::event::{Piece, Provenance, Text, names};
use crate::lang::script::Library;
use crate::lang::template::{Rendered, Template};
use crate::lang::{Scope, value};
use crate::pattern;

/// A value whose texts are templates.
pub enum JsonTemplate {
    Fixed(Value),
    Text(Template),
    List(Vec<JsonTemplate>),
    Map(Vec<(String, JsonTemplate)>),
}

impl JsonTemplate {
    /// Whether it renders the same for every event.
    pub fn is_fixed(&self) -> bool {
        match self {
            Self::Fixed(_) => true,
            Self::Text(text) => text.is_fixed(),
            Self::List(items) => items.iter().all(Self::is_fixed),
            Self::Map(fields) => fields.iter().all(|(_, value)| value.is_fixed()),
        }
    }

    /// An object of those of its fields that are numbers, booleans or null as written.
    pub fn fixed_fields(&self) -> Value {
        let Self::Map(fields) = self else { return Value::Null };
        let fixed = |(name, value): &(String, Self)| match value {
            Self::Fixed(value) => Some((name.clone(), value.clone())),
            _ => None,
        };
        fields.iter().filter_map(fixed).collect()
    }
}

/// A compiled body.
pub enum ContentTemplate {
    Text(Template),
    Json(JsonTemplate),
}

impl ContentTemplate {
    pub fn is_fixed(&self) -> bool {
        match self {
            Self::Text(text) => text.is_fixed(),
            Self::Json(json) => json.is_fixed(),
        }
    }
}

/// Who reads a part of a JSON body.
#[derive(Clone, Copy, PartialEq)]
enum Readers {
    Program,
    Github,
    GithubUsers,
}

/// The state of one firing's rendering.
pub struct Renderer<'a> {
    pub scope: &'a Scope<'a>,
    pub policy: &'a Policy,
    pub library: &'a Library,
    /// That of the jobs that it renders.
    pub provenance: &'a Provenance,
    /// The fields that printed nothing so far.
    pub empty: Vec<Arc<str>>,
    /// About how much it has rendered.
    pub bytes: usize,
    /// How many values and stretches of the rule's own text that is made of.
    pub pieces: usize,
    /// What the rule's transform returned.
    pub overrides: Option<&'a Value>,
}

impl<'a> Renderer<'a> {
    pub fn new(scope: &'a Scope<'a>, RuleSet { library, policy, .. }: &'a RuleSet) -> Self {
        let provenance = &scope.event.lineage.provenance;
        Self { scope, policy, library, provenance, empty: Vec::new(), bytes: 0, pieces: 0, overrides: None }
    }

    /// Whether the `hooks` section binds an action's agent and session: after a webhook always, and after text that a
    /// rule fetched only where a value chooses them.
    pub fn is_bound_by_hooks(&self, is_chosen_by_value: bool) -> bool {
        let event = self.scope.event;
        let is_agents_own = names::LIFECYCLE.contains(&event.name.as_str()) || event.turn.is_some();
        let is_from_sender = event.request.is_some() || !self.provenance.is_only_fetched();
        self.provenance.is_external() && !is_agents_own && (is_from_sender || is_chosen_by_value)
    }

    /// What must be kept for rendering later.
    pub fn bindings(&self) -> crate::event::frame::Bindings {
        let (vars, overrides) = (Value::clone(&self.scope.vars), self.overrides.cloned());
        crate::event::frame::Bindings { vars, overrides, recalled: crate::lang::memory::outside_reads() }
    }

    /// Another program's event may name an agent that we do not have.
    pub fn events_agent(&self) -> Option<String> {
        self.scope.event.agent_id.clone().filter(|id| self.policy.knows_agent(id))
    }

    /// The agent whose workspace relative paths start at.
    pub fn workspace_owner(&self) -> String {
        self.events_agent()
            .filter(|id| self.policy.agents.contains(id))
            .unwrap_or_else(|| self.policy.default_agent.clone())
    }

    fn render(&mut self, template: &Template) -> Result<Rendered, Fault> {
        let rendered = template.render(self.scope, self.library);
        let mut rendered = rendered.map_err(|why| Fault::Error(format!("a template failed: {why}")))?;
        self.empty.append(&mut rendered.empty);
        self.bytes += rendered.text.bytes();
        self.pieces += rendered.text.pieces().len();
        rendered.text.shrink_to_fit();
        Ok(rendered)
    }

    pub fn text(&mut self, template: &Template) -> Result<Text, Fault> {
        Ok(self.render(template)?.text)
    }

    pub fn optional(&mut self, template: &Option<Template>) -> Result<Option<Text>, Fault> {
        template.as_ref().map(|template| self.text(template)).transpose()
    }

    /// A value cannot start a line of its own.
    pub fn headers(&mut self, templates: &[(String, Template)]) -> Result<Vec<(String, Text)>, Fault> {
        let one_line = |text: Text| text.map_values(|value| value.replace(char::is_control, " ")).trimmed();
        templates.iter().map(|(name, value)| Ok((name.clone(), one_line(self.text(value)?)))).collect()
    }

    /// A name or a level, where blank means left out.
    pub fn word(&mut self, template: &Option<Template>) -> Result<Option<String>, Fault> {
        Ok(self.optional(template)?.map(|text| text.to_string().trim().to_owned()).filter(|word| !word.is_empty()))
    }

    /// A key in which every placeholder must have a value. `what` names it in the refusal.
    pub fn whole(&mut self, template: &Template, what: &str) -> Result<String, Fault> {
        let text = self.text(template)?;
        if text.is_blank() || text.values().any(|value| value.trim().is_empty()) {
            return Err(Fault::Refused(format!("{what} has an empty placeholder: {}", template.source)));
        }
        Ok(text.trimmed().to_string())
    }

    /// A storm-control key, or `None` when a placeholder is empty. Two different sets of values never give one key.
    pub fn key(&mut self, template: Option<&Template>) -> Result<Option<String>, Fault> {
        let Some(template) = template else { return Ok(Some(String::new())) };
        let text = self.text(template)?;
        let has_hole = text.values().any(|value| value.trim().is_empty());
        Ok((!has_hole).then(|| keep_apart(text).to_string()))
    }

    pub fn session(&mut self, template: &Option<Template>) -> Result<SessionChoice, Fault> {
        let Some(text) = self.optional(template)? else { return Ok(SessionChoice::Default) };
        let is_namespaced = pattern!(r"(?i)^\s*hook:[^:\s]+:").is_match(&text.fixed_start().to_string());
        Ok(match (text.has_values(), is_namespaced) {
            (false, _) => SessionChoice::Fixed(text.trimmed().to_string()),
            (true, false) => SessionChoice::Callers(text.trimmed().to_string()),
            (true, true) if text.values().any(|value| value.trim().is_empty()) => SessionChoice::Fresh,
            (true, true) => SessionChoice::Fixed(keep_apart(text).to_string().trim().to_owned()),
        })
    }

    pub fn value(&mut self, template: &JsonTemplate) -> Result<Value, Fault> {
        Ok(match template {
            JsonTemplate::Fixed(fixed) => fixed.clone(),
            JsonTemplate::Text(template) => {
                let Rendered { text, value, .. } = self.render(template)?;
                value.unwrap_or_else(|| text.to_string().into())
            }
            JsonTemplate::List(items) => items.iter().map(|item| self.value(item)).collect::<Result<_, _>>()?,
            JsonTemplate::Map(fields) => {
                fields.iter().map(|(key, field)| Ok((key.clone(), self.value(field)?))).collect::<Result<_, _>>()?
            }
        })
    }

    pub fn content(&mut self, template: &ContentTemplate) -> Result<Content, Fault> {
        match template {
            ContentTemplate::Text(template) => self.text(template).map(Content::Text),
            ContentTemplate::Json(template) => {
                let mut json = Text::default();
                self.write_json(template, Readers::Program, &mut json).map(|()| Content::Json(json))
            }
        }
    }

    /// With the values in what people will read there kept inert.
    pub fn json_for_github(&mut self, template: &JsonTemplate) -> Result<Content, Fault> {
        let mut json = Text::default();
        self.write_json(template, Readers::Github, &mut json).map(|()| Content::Json(json))
    }

    /// A name, or a list of them. Blank ones are left out.
    pub fn names(&mut self, template: &JsonTemplate) -> Result<Vec<String>, Fault> {
        let rendered = self.value(template)?;
        if value::leaves(&rendered).any(Value::is_object) {
            return Err(Fault::Refused("a name cannot be a map".into()));
        }
        let names = value::leaves(&rendered).map(|name| value::text(name).trim().to_owned());
        Ok(indexmap::IndexSet::<_>::from_iter(names.filter(|name| !name.is_empty())).into_iter().collect())
    }

    /// Like [`Self::value`], but as JSON text in which `${NAME}` is still a reference.
    fn write_json(&mut self, template: &JsonTemplate, readers: Readers, json: &mut Text) -> Result<(), Fault> {
        let quoted = |text: &str| Value::from(text).to_string();
        match template {
            JsonTemplate::Text(inner)
                if readers == Readers::GithubUsers || inner.shape.references().next().is_some() =>
            {
                json.push_own("\"");
                let text = self.text(inner)?;
                for piece in if readers == Readers::GithubUsers { github::inert(text) } else { text }.pieces() {
                    match piece {
                        Piece::Env(_) => json.push(piece.clone()),
                        Piece::Own(text) | Piece::Value(text) => {
                            json.push_own(&quoted(text)[1..quoted(text).len() - 1])
                        }
                    }
                }
                json.push_own("\"");
            }
            JsonTemplate::Fixed(_) | JsonTemplate::Text(_) => {
                let mut rendered = self.value(template)?;
                if readers != Readers::Program {
                    github::make_fields_inert(&mut rendered);
                }
                json.push_own(&value::json(&rendered))
            }
            JsonTemplate::List(items) => {
                json.push_own("[");
                for (position, item) in items.iter().enumerate() {
                    json.push_own(if position > 0 { "," } else { "" });
                    self.write_json(item, readers, json)?;
                }
                json.push_own("]");
            }
            JsonTemplate::Map(fields) => {
                json.push_own("{");
                for (position, (key, field)) in fields.iter().enumerate() {
                    json.push_own(&format!("{}{}:", if position > 0 { "," } else { "" }, quoted(key)));
                    let is_prose = readers == Readers::Github && github::is_prose(key);
                    self.write_json(field, if is_prose { Readers::GithubUsers } else { readers }, json)?;
                }
                json.push_own("}");
            }
        }
        Ok(())
    }
}

/// Percent-encodes whatever in a value could pass for the template's own text, or be trimmed away.
fn keep_apart(text: Text) -> Text {
    let between = text.pieces().windows(3).filter_map(|three| match three {
        [Piece::Value(_), Piece::Own(separator), Piece::Value(_)] => separator.chars().next(),
        _ => None,
    });
    let separators: Vec<char> = between.collect();
    let is_ambiguous = |c: char| c == '%' || c.is_control() || c.is_whitespace() || separators.contains(&c);
    // Two values in a row get a separator of their own.
    let mut spaced = Text::default();
    for piece in text.pieces() {
        let follows_value = matches!((spaced.pieces().last(), piece), (Some(Piece::Value(_)), Piece::Value(_)));
        spaced.push_own(if follows_value { "%%" } else { "" });
        spaced.push(piece.clone());
    }
    let escaped = |c: char| c.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect();
    spaced.map_values(|value| value.chars().map(|c| if is_ambiguous(c) { escaped(c) } else { c.to_string() }).collect())
}

//! `poll`: the new items of an API's list, or its whole answer when that changes.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::backlog::Backlog;
use super::declared::Fetcher;
use super::list::{self, Entry, List, PageReader, Validators};
use super::parse_in_thread;
use super::progress::{Item, Progress};
use crate::config::sources::{Address, Selector};
use crate::diag::{Problems, SourceFile, Span};
use crate::effect::Services;
use crate::effect::fetch::Page;
use crate::event::{Event, Format, JobError, Payload, Request, weight_of};
use crate::inbound::body::{self, ContentType};
use crate::lang::Scope;
use crate::lang::functions::read_time;
use crate::lang::query::Query;
use crate::lang::script::Library;
use crate::lang::template::{Dialect, Template};
use crate::lang::value::{abbreviated, text};
use crate::pattern;
use crate::store::{DedupeKey, KeyDigest};

pub fn fetcher<'a>(
    services: &'a Services,
    address: &'a Address,
    selector: &Selector,
) -> Result<Box<dyn Fetcher + 'a>, JobError> {
    let library = Library::default();
    // Their faults were reported at load.
    let template = |source: &String| {
        let span = Span::at(&SourceFile::embedded("poll", source.as_str()), 1, 1);
        Template::compile(source, &span, Dialect::Rule, &library, &mut Problems::default())
    };
    let (id, time) = (selector.id.as_ref().and_then(template), selector.time.as_ref().and_then(template));
    let fields = Fields { id, time, library };
    let Some(written) = selector.items.clone() else {
        return Ok(Box::new(WholeAnswer { services, address, fields: Arc::new(fields) }));
    };
    let list = ["[*]", ".*", "[?"].iter().filter_map(|step| written.find(step)).min();
    let list = list.map(|end| Query::parse(written[..end].trim()));
    let (query, list) = (Query::parse(&written).map_err(JobError::Failed)?, list.and_then(Result::ok));
    Ok(Box::new(List::new(services, address, Items { written, query, list, fields })))
}

/// The templates that read an item.
struct Fields {
    id: Option<Template>,
    time: Option<Template>,
    library: Library,
}

impl Fields {
    /// `None` if a placeholder finds nothing.
    fn render(&self, template: &Template, item: &Value) -> Result<Option<String>, String> {
        let event = Event::webhook(Request::default(), Timestamp::now(), Value::Null.into());
        let rendered = template.render(&Scope::new(&event, &Arc::new(item.clone()), &TimeZone::UTC), &self.library)?;
        Ok(Some(rendered.text.to_string()).filter(|text| rendered.empty.is_empty() && !text.trim().is_empty()))
    }

    fn key(&self, item: &Value) -> Result<Option<KeyDigest>, String> {
        let Some(template) = &self.id else { return Ok(None) };
        let id = self.render(template, item).map_err(|why| format!("its `id` failed: {why}"))?;
        let id = id.ok_or_else(|| format!("its `id`, {}, finds nothing in {}", template.source, abbreviated(item)))?;
        Ok(Some(DedupeKey::digest(&["id", &id])))
    }

    fn identity(&self) -> &str {
        self.id.as_ref().map_or("", |id| &id.source)
    }
}

/// Whatever the order of its fields.
fn content_key(item: &Value) -> KeyDigest {
    let mut sorted = item.clone();
    sorted.sort_all_objects();
    DedupeKey::digest(&["content", &sorted.to_string()])
}

fn decode(page: &Page) -> Result<Payload, String> {
    body::decode(page.body.clone(), ContentType::of(&page.headers), None).map_err(|refusal| refusal.reason)
}

/// A poll with `items`.
struct Items {
    written: String,
    query: Query,
    /// For `LIST[*]` or a filter on it, that list.
    list: Option<Query>,
    fields: Fields,
}

impl Items {
    fn select<'a>(&self, answer: &'a Payload) -> Result<Vec<&'a Value>, String> {
        let root = &**answer.tree();
        let Some(list) = self.list.as_ref().or(Some(&self.query)).filter(|query| query.is_singular) else {
            return self.query.select(root);
        };
        let is_text = || root.as_object().is_some_and(|fields| fields.keys().eq(["text"]));
        match list.select(root)?.pop() {
            Some(Value::Array(items)) if self.list.is_none() => Ok(items.iter().collect()),
            Some(Value::Array(_)) => self.query.select(root),
            Some(Value::Null) => Ok(Vec::new()),
            // In XML, a list of one has no list around it, and an empty one leaves no trace.
            lone if answer.format == Format::Form => Ok(Vec::from_iter(lone)),
            _ if is_text() => Err("the answer is neither JSON nor XML".into()),
            Some(Value::Object(fields)) if self.list.is_some() && !fields.values().all(Value::is_object) => {
                Err(format!("`items`, {}, finds no list, but {}", self.written, abbreviated(&fields.clone().into())))
            }
            Some(_) => self.query.select(root),
            // A path that is mistyped, or an error that came as a 200, must not pass for an empty list.
            None if root.as_object().is_some_and(serde_json::Map::is_empty) => Ok(Vec::new()),
            None => {
                let names = crate::lang::value::entries(root).take(10).map(|(name, _)| name.as_str());
                let has = if root.is_array() {
                    "is a list".into()
                } else {
                    format!("has {}", Vec::from_iter(names).join(", "))
                };
                Err(format!("`items`, {}, finds no list in the answer, which {has}", self.written))
            }
        }
    }

    fn entry(&self, item: &Value) -> Entry {
        let time = self.fields.time.as_ref().and_then(|template| self.fields.render(template, item).ok()?);
        let time = time.and_then(|time| read_time(&time.into(), &TimeZone::UTC));
        // A number that is too large for 64 bits has been rounded.
        let id = item.get("id").filter(|id| !id.is_null() && !id.is_f64()).map(text);
        let own_key = || id.as_ref().map(|id| DedupeKey::digest(&["id", id]));
        let number = id.as_ref().filter(|_| self.fields.time.is_none());
        let number = number.and_then(|id| id.trim_start_matches(|c: char| !c.is_ascii_digit()).parse().ok());
        let (key, payload) = match self.fields.key(item) {
            Ok(key) => (key.or_else(own_key), Ok(item.to_string())),
            Err(why) => (None, Err(why)),
        };
        Entry { key: key.unwrap_or_else(|| content_key(item)), time, number, payload }
    }
}

impl PageReader for Items {
    fn entries(&self, page: &Page) -> Result<Vec<Entry>, String> {
        let entries = Vec::from_iter(self.select(&decode(page)?)?.into_iter().map(|item| self.entry(item)));
        match &self.fields.time {
            Some(time) if !entries.is_empty() && entries.iter().all(|entry| entry.time.is_none()) => {
                Err(format!("`time`, {}, finds no time in any item: it takes ISO 8601 or a Unix time", time.source))
            }
            _ => Ok(entries),
        }
    }

    fn identity(&self) -> String {
        format!("{} {}", pattern!(r"(\[\*\]|\.\*)$").replace(self.written.trim(), ""), self.fields.identity())
    }

    fn has_pages(&self) -> bool {
        true
    }
}

/// A poll without `items`.
struct WholeAnswer<'a> {
    services: &'a Services,
    address: &'a Address,
    fields: Arc<Fields>,
}

/// The latest answer.
#[derive(PartialEq, Serialize, Deserialize)]
struct Cursor {
    validators: Validators,
    key: KeyDigest,
    /// Whether it was JSON or XML.
    has_fields: bool,
}

impl WholeAnswer<'_> {
    /// With the answer as JSON, and its page, whose room in the budget stands for that.
    async fn read(&self, known: &Validators) -> Result<Option<(Cursor, String, Page)>, JobError> {
        let Some(page) = list::get(self.services, self.address, &self.address.url, known).await? else {
            return Ok(None);
        };
        let (fields, weight) = (self.fields.clone(), weight_of(&page.body));
        let read = move || {
            let answer = decode(&page)?.tree().clone();
            let key = fields.key(&answer)?.unwrap_or_else(|| content_key(&answer));
            let is_text = answer.as_object().is_some_and(|fields| fields.keys().all(|name| name == "text"));
            let has_fields = !is_text || page.body.trim_ascii().starts_with(b"{");
            Ok((Cursor { validators: Validators::of(&page), key, has_fields }, answer.to_string(), page))
        };
        parse_in_thread(&self.address.place, weight, read).await.map(Some).map_err(JobError::retry)
    }
}

#[async_trait::async_trait]
impl Fetcher for WholeAnswer<'_> {
    fn place(&self) -> String {
        format!("{} {}", self.address.place, self.fields.identity())
    }

    async fn fetch(&mut self, progress: &mut Progress<'_>) -> Result<(), JobError> {
        let (before, none) = (progress.cursor::<Cursor>()?, Validators::default());
        let known = before.as_ref().map_or(&none, |before| &before.validators);
        let Some((cursor, json, page)) = self.read(known).await? else { return Ok(()) };
        if before.as_ref().is_some_and(|before| before.has_fields) && !cursor.has_fields {
            return Err(JobError::retry("the answer is empty or plain text, which it was not before"));
        }
        progress.move_to(&cursor);
        match before {
            Some(before) if before == cursor => return Ok(()),
            Some(before) if before.key != cursor.key => {}
            None if progress.since().is_some() => {}
            _ => return progress.save(&[]).await,
        }
        let mut backlog = Backlog::default();
        // Only the latest answer counts, so all share one key as items.
        backlog.push(Entry { key: KeyDigest::default(), time: None, number: None, payload: Ok(json) })?;
        drop(page);
        backlog.deliver_all(progress).await
    }

    async fn newest(&mut self) -> Result<Option<Item>, JobError> {
        Ok(self.read(&Validators::default()).await?.map(|(_, json, _)| Item::new(KeyDigest::default(), Ok(json))))
    }
}

//! What polls and feeds share: a list at a URL, of which only the new items are delivered.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{IF_MODIFIED_SINCE, IF_NONE_MATCH};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::Url;

use super::backlog::Backlog;
use super::declared::Fetcher;
use super::order::{NOTED_PAGES, Order, Shape, are_counted};
use super::parse_in_thread;
use super::progress::{Item, Progress};
use crate::config::sources::Address;
use crate::effect::Services;
use crate::effect::fetch::{Page, fetch};
use crate::event::{JobError, weight_of};
use crate::remote::retry_after;
use crate::store::{DedupeKey, KeyDigest};

const MAX_PAGE_BYTES: u64 = 16 << 20;
const MAX_PAGES: usize = 1000;
/// Past so many, no further page is read. A note on each stays in memory.
const MAX_ITEMS: usize = 200_000;
const UNKNOWN_ORDER: &str = "nothing shows which end of its long list is the newest, so it looks for new items at the \
    start; set `time`, which settles that";

/// One item of a list.
pub struct Entry {
    pub key: KeyDigest,
    pub time: Option<Timestamp>,
    /// The number that its id is, or ends in.
    pub number: Option<i64>,
    /// As JSON, or why it cannot be read.
    pub payload: Result<String, String>,
}

/// A way to read a list's pages.
pub trait PageReader: Send + Sync + 'static {
    /// In the page's order.
    fn entries(&self, page: &Page) -> Result<Vec<Entry>, String>;

    /// Its settings that decide what an item's key is.
    fn identity(&self) -> String;

    /// Whether a `Link` leads to older items.
    fn has_pages(&self) -> bool;
}

/// What lets a server answer that nothing has changed.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Validators {
    etag: Option<String>,
    modified: Option<String>,
}

impl Validators {
    pub fn of(page: &Page) -> Self {
        let [etag, modified, date] = ["etag", "last-modified", "date"].map(|name| page.header(name).map(str::to_owned));
        // A time is exact only to the second, so one more change within it would never show.
        Self { modified: modified.filter(|modified| etag.is_none() && Some(modified) != date.as_ref()), etag }
    }
}

/// `None` if nothing has changed since `known`.
pub async fn get(
    services: &Services,
    address: &Address,
    url: &Url,
    known: &Validators,
) -> Result<Option<Page>, JobError> {
    let mut request = services.client()?.get(url.clone()).headers(address.headers.clone());
    for (name, value) in [(IF_NONE_MATCH, &known.etag), (IF_MODIFIED_SINCE, &known.modified)] {
        request = value.iter().fold(request, |request, value| request.header(name.clone(), value));
    }
    let page = fetch(request, MAX_PAGE_BYTES, "the sources").await?;
    // Not its body, which may quote the URL.
    let (why, after) = (format!("the server answered {}", page.status), retry_after(&page.headers));
    match page.status.as_u16() {
        200..=299 => Ok(Some(page)),
        304 if *known != Validators::default() => Ok(None),
        401 | 403 if after.is_none() => Err(JobError::paused("its credentials", why)),
        _ => Err(JobError::Retry { why, after }),
    }
}

impl Entry {
    /// What tells an older item from a newer one, if anything does.
    fn rank(&self) -> Option<i64> {
        self.time.map(|time| time.as_millisecond()).or(self.number)
    }
}

/// A list's first page at the latest fetch.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Cursor {
    /// A digest of its URL.
    address: String,
    validators: Validators,
    /// Of its keys.
    digest: String,
    /// The rank of the oldest item that the first run saw. An item below it was there then, out of sight.
    floor: Option<i64>,
    #[serde(default)]
    shape: Shape,
    /// How many pages had new items, if several were read. They are read once more, since a deletion between two of them
    /// moves an item to the page that was read already.
    #[serde(default)]
    unchecked: usize,
}

/// A source that is a list.
pub struct List<'a, R> {
    services: &'a Services,
    address: &'a Address,
    reader: Arc<R>,
}

/// One page, read.
struct Listing {
    entries: Vec<Entry>,
    validators: Validators,
    next: Result<Option<Url>, JobError>,
    /// Its room in the budget stands for that of the entries.
    body: Bytes,
}

impl Listing {
    fn keys(&self) -> Vec<KeyDigest> {
        self.entries.iter().map(|entry| entry.key).collect()
    }

    fn ranks(&self) -> Option<Vec<i64>> {
        self.entries.iter().map(Entry::rank).collect()
    }

    fn order(&self) -> Option<Order> {
        Order::of_ranks(&self.ranks()?)
    }

    /// Ids that are in no order say nothing of age.
    fn floor(&self) -> Option<i64> {
        let ranks = self.ranks()?;
        let has_times = self.entries.iter().all(|entry| entry.time.is_some());
        let is_newest_first = ranks.len() > 1 && ranks.iter().rev().is_sorted();
        ranks.into_iter().min().filter(|_| has_times || is_newest_first)
    }
}

impl<'a, R: PageReader> List<'a, R> {
    pub fn new(services: &'a Services, address: &'a Address, reader: R) -> Self {
        Self { services, address, reader: Arc::new(reader) }
    }

    async fn read(&self, url: &Url, known: &Validators) -> Result<Option<Listing>, JobError> {
        let Some(page) = get(self.services, self.address, url, known).await? else { return Ok(None) };
        let next = if self.reader.has_pages() { page.next(&self.address.url) } else { Ok(None) };
        let (validators, reader, body) = (Validators::of(&page), self.reader.clone(), page.body.clone());
        let entries = parse_in_thread(&self.address.place, weight_of(&page.body), move || reader.entries(&page));
        let entries = entries.await.map_err(JobError::retry)?;
        Ok(Some(Listing { entries, validators, next, body }))
    }

    /// Goes from page to page until one has nothing new, and no later one can have.
    async fn walk(&self, mut page: Listing, run: Run, shape: Shape, progress: &Progress<'_>) -> Result<Walk, JobError> {
        let mut walk = Walk::default();
        let (mut visited, by_rank) = (HashSet::from([self.address.url.clone()]), page.order());
        loop {
            let seen = progress.has_seen(&page.keys(), run == Run::First).await?;
            walk.listed.extend(page.keys());
            walk.seen.extend(&seen);
            walk.numbers.extend(page.entries.iter().map(|entry| entry.number));
            walk.floor = page.floor().into_iter().chain(walk.floor).min();
            let (new, may_have_more) = match run {
                Run::First => recent_entries(page.entries, &seen, progress.since(), visited.len()),
                Run::Moved => {
                    let new = page.entries.into_iter().take(seen.iter().take_while(|it| !**it).count());
                    (new.collect(), visited.len() < NOTED_PAGES)
                }
                Run::Later { floor, unchecked } => {
                    let new = new_entries(page.entries, &seen, floor, progress.name());
                    let has_new = !new.is_empty();
                    walk.unchecked = if has_new && visited.len() > 1 { visited.len() } else { walk.unchecked };
                    (new, has_new || visited.len() < unchecked)
                }
            };
            new.into_iter().try_for_each(|entry| walk.backlog.push(entry))?;
            drop(page.body);
            walk.is_whole = matches!(page.next, Ok(None));
            let goes_on = may_have_more || shape.may_grow_after(visited.len(), by_rank);
            let next = if goes_on { page.next? } else { None };
            let Some(next) = next.filter(|next| visited.insert(next.clone())) else { return Ok(walk) };
            if visited.len() > MAX_PAGES || walk.listed.len() > MAX_ITEMS {
                let (pages, items) = (visited.len() - 1, walk.listed.len());
                progress
                    .report_gap(&format!("it has read {pages} pages of {items} items, and reads no further"))
                    .await?;
                return Ok(walk);
            }
            let Some(further) = self.read(&next, &Validators::default()).await? else { return Ok(walk) };
            page = further;
            // Only what stands above the first known item is new for certain.
            if run == Run::Moved {
                walk.listed.extend(page.keys());
                page.entries.clear();
            }
        }
    }
}

/// What a fetch knows of its list.
#[derive(Clone, Copy, PartialEq)]
enum Run {
    First,
    /// Its URL has changed, but it has items that are known.
    Moved,
    Later {
        floor: Option<i64>,
        unchecked: usize,
    },
}

/// What the pages held.
#[derive(Default)]
struct Walk {
    backlog: Backlog,
    listed: Vec<KeyDigest>,
    /// For each item in turn, whether it was known.
    seen: Vec<bool>,
    numbers: Vec<Option<i64>>,
    /// See [`Cursor::unchecked`].
    unchecked: usize,
    floor: Option<i64>,
    /// Whether it came to the last page.
    is_whole: bool,
}

/// On a first run: those within the `backfill`, and whether to read on.
fn recent_entries(entries: Vec<Entry>, seen: &[bool], since: Option<Timestamp>, page: usize) -> (Vec<Entry>, bool) {
    let Some(since) = since else { return (Vec::new(), page < NOTED_PAGES) };
    let is_recent = |entry: &Entry| entry.time.map_or(page == 1, |time| time >= since);
    let goes_on = page < NOTED_PAGES || entries.iter().any(is_recent);
    let unseen = entries.into_iter().zip(seen).filter(|(_, seen)| !**seen).map(|(entry, _)| entry);
    (unseen.filter(is_recent).collect(), goes_on)
}

/// Those that are new. One is old only if both its place and its rank say so.
fn new_entries(entries: Vec<Entry>, seen: &[bool], floor: Option<i64>, name: &str) -> Vec<Entry> {
    let last_known = seen.iter().rposition(|seen| *seen);
    let is_old = |(position, entry): &(usize, Entry)| {
        Some(*position) > last_known && entry.rank().zip(floor).is_some_and(|(rank, floor)| rank < floor)
    };
    let (old, new): (Vec<_>, Vec<_>) = entries.into_iter().enumerate().filter(|(at, _)| !seen[*at]).partition(is_old);
    if !old.is_empty() {
        let old = crate::lang::value::count(old.len(), "item");
        tracing::info!("the source `{name}` takes {old} for old: older than all that its first run saw");
    }
    new.into_iter().map(|(_, entry)| entry).collect()
}

#[async_trait::async_trait]
impl<R: PageReader> Fetcher for List<'_, R> {
    fn place(&self) -> String {
        // Not the rest of the URL, where a key or the size of a page may change.
        format!("{} {}", self.address.url.origin().ascii_serialization(), self.reader.identity())
    }

    async fn fetch(&mut self, progress: &mut Progress<'_>) -> Result<(), JobError> {
        let (before, none) = (progress.cursor::<Cursor>()?, Validators::default());
        let address = hex::encode(DedupeKey::digest(&[&self.address.place]));
        let here = before.as_ref().filter(|before| before.address == address);
        let known = here.map_or(&none, |before| &before.validators);
        let Some(mut first) = self.read(&self.address.url, known).await? else { return Ok(()) };
        let digest = hex::encode(DedupeKey::digest(&[&hex::encode(first.keys().concat())]));
        let (floor, by_rank) = (here.and_then(|before| before.floor), first.order());
        // A new URL may sort the list in another way.
        let same_list = before.as_ref().filter(|before| here.is_some() || before.digest == digest);
        let shape = same_list.map_or(Shape::UNREAD, |before| before.shape).with_first_page(by_rank);
        let validators = std::mem::take(&mut first.validators);
        let mut cursor = Cursor { address, validators, digest, floor, shape, unchecked: 0 };
        let is_alone = matches!(first.next, Ok(None));
        let may_grow_elsewhere = self.reader.has_pages()
            && shape.may_grow_after(1, by_rank)
            && !(is_alone && shape.order == Some(Order::NewestFirst));
        if may_grow_elsewhere {
            cursor.validators = Validators::default();
        }
        if here == Some(&cursor) && (is_alone || !may_grow_elsewhere) {
            return Ok(());
        }
        let later = Run::Later { floor, unchecked: same_list.map_or(0, |before| before.unchecked) };
        let run = match (here, &before) {
            (Some(_), _) => later,
            (_, Some(_)) if progress.has_seen(&first.keys(), false).await?.contains(&true) => {
                if shape.grows_at_end || same_list.is_some() { later } else { Run::Moved }
            }
            _ => Run::First,
        };
        let is_later = matches!(run, Run::Later { .. });
        let walked = if is_later { shape } else { Shape { is_whole: false, ..shape } };
        let Walk { mut backlog, listed, seen, numbers, unchecked, floor, is_whole } =
            self.walk(first, run, walked, progress).await?;
        if !is_later && !is_whole && by_rank.is_none() {
            progress.report_gap(UNKNOWN_ORDER).await?;
        }
        let by_growth = Order::of_growth(&seen).filter(|_| is_later);
        cursor.shape = shape.after_walk(by_growth, by_rank, is_whole);
        if here.is_none() {
            cursor.floor = floor;
        }
        if unchecked > 0 {
            (cursor.unchecked, cursor.validators) = (unchecked, Validators::default());
        }
        let numbers: Option<Vec<i64>> = numbers.into_iter().collect();
        backlog.sort(by_growth.or(cursor.shape.order), numbers.is_some_and(|numbers| are_counted(&numbers, &seen)));
        backlog.deliver(progress).await?;
        progress.move_to(&cursor);
        progress.save_list(&listed).await
    }

    async fn newest(&mut self) -> Result<Option<Item>, JobError> {
        let first = self.read(&self.address.url, &Validators::default()).await?;
        let newest = |first: Listing| {
            let is_ranked =
                first.order() == Some(Order::OldestFirst) || first.entries.iter().all(|entry| entry.time.is_some());
            first.entries.into_iter().rev().max_by_key(|entry| entry.rank().filter(|_| is_ranked))
        };
        Ok(first.and_then(newest).map(|entry| Item::new(entry.key, entry.payload)))
    }
}

//! The `poll` source, and what all sources share.

use std::sync::Arc;

use parking_lot::Mutex;

use super::new_gateway;
use crate::support::*;

const PAGE: usize = 3;
type Items = Arc<Mutex<Vec<Value>>>;

fn rules(keys: &str) -> String {
    format!("sources: {{ in: {{ poll: {{ url: '<mock>/list?key=${{SHOP_KEY}}', every: 1s, {keys} }} }} }}\n{TELL_ITEM}")
}

/// An API that lists its items newest first, with an ETag and pages.
fn shop(keys: &str, ids: impl IntoIterator<Item = i32>) -> (Gateway, Items) {
    let (gateway, items) = (new_gateway().env("SHOP_KEY", "shop-key-81f3").rules(&rules(keys)), Items::default());
    add(&items, ids);
    let listed = items.clone();
    gateway.mock.sink.answer_with(move |call| {
        let items = listed.lock();
        let from = call.target.split_once("from=").map_or(0, |(_, from)| from.parse().unwrap());
        let page = json!({ "data": Vec::from_iter(items.iter().rev().skip(from).take(PAGE)) });
        let tag = format!("\"{}\"", hex::encode(hmac_sha256("tag", page.to_string())));
        let answer =
            Answer::json(if call.header("if-none-match") == tag { 304 } else { 200 }, page).header("etag", tag);
        let next = format!("</list?from={}>; rel=\"next\"", from + PAGE);
        if from + PAGE < items.len() { answer.header("link", next) } else { answer }
    });
    (gateway, items)
}

fn add(items: &Items, ids: impl IntoIterator<Item = i32>) {
    items.lock().extend(ids.into_iter().map(|id| json!({ "id": id })));
}

fn numbers(ids: impl IntoIterator<Item = i32>) -> Vec<String> {
    ids.into_iter().map(|id| id.to_string()).collect()
}

#[test]
fn only_new_items_arrive_oldest_first_across_pages_and_a_stop() {
    let (gateway, items) = shop("items: '$.data[*]', id: '{{id}}'", -20..=10);
    let mut gateway = gateway.start_source();
    gateway.stop();
    add(&items, 11..=18);
    gateway.launch();
    assert_eq!(gateway.told_by_source(), numbers(11..=18));
    // The pages that had new items are read once more.
    gateway.wait_for_fetch();
    let calls = gateway.mock.sink.calls();
    assert!(calls.iter().all(|call| !call.target.contains("from=15")), "it read past what it knew");
    assert_ne!(calls.last().unwrap().header("if-none-match"), "");
    assert_has(gateway.story(&gateway.event_id(&[]))["verification"].as_str().unwrap(), &["`poll` source"]);
    gateway.send(&Request::post("/hooks/in", "{}")).assert_status(401);
}

#[test]
fn an_old_item_that_moves_up_is_not_new() {
    let (gateway, items) = shop("items: $.data", 1..=30);
    let gateway = gateway.start_source();
    items.lock().truncate(20);
    gateway.wait_for_fetch();
    items.lock().truncate(16);
    gateway.wait_for_log("takes 2 items for old");
    add(&items, [31]);
    assert_eq!(gateway.told_by_source(), ["31"]);
}

#[test]
fn new_items_below_a_pinned_one_and_at_the_end_of_a_list_that_is_oldest_first_arrive() {
    let (gateway, items) = shop("items: $.data", (2..=9).chain([1]));
    let gateway = gateway.start_source();
    items.lock().splice(8..8, (10..=19).map(|id| json!({ "id": id })));
    assert_eq!(gateway.told_by_source(), numbers(10..=19));

    let (gateway, items) = shop("items: $.data", (1..=7).rev());
    let gateway = gateway.start_source();
    items.lock().splice(..0, (8..=13).rev().map(|id| json!({ "id": id })));
    assert_eq!(gateway.told_by_source(), numbers(8..=13));
}

#[test]
fn a_change_to_the_url_of_the_same_list_loses_nothing() {
    let (gateway, items) = shop("items: $.data", 1..=5);
    let mut gateway = gateway.start_source();
    gateway.stop();
    add(&items, [6]);
    gateway.write("rules/test.yaml", &rules("items: $.data").replace("?key", "?size=3&key"));
    gateway.launch();
    assert_eq!(gateway.told_by_source(), ["6"]);
}

#[test]
fn an_error_that_comes_as_a_200_and_a_mistyped_setting_make_no_event() {
    for (keys, answer, cause) in [
        ("items: '$.data[*]'", json!({ "data": { "message": "maintenance" } }), "finds no list"),
        ("items: '$.dta[?(@.n>2)]'", json!({ "data": [] }), "finds no list"),
        ("items: $.data, time: '{{tt}}'", json!({ "data": [{ "id": 1 }] }), "finds no time"),
    ] {
        let gateway = new_gateway().env("SHOP_KEY", "k").rules(&rules(keys));
        gateway.mock.sink.always(Answer::json(200, answer));
        gateway.start().wait_for_source_error(cause);
    }
}

#[test]
fn kills_while_it_catches_up_lose_and_repeat_nothing() {
    let (gateway, items) = shop("items: '$.data[*]'", [0]);
    let mut gateway = gateway.start_source();
    add(&items, 1..=150);
    let count =
        |gateway: &Gateway| gateway.sql("SELECT count(*) FROM events WHERE path = 'in'").parse::<usize>().unwrap();
    for reached in [1, 30, 60] {
        until("a part to be fetched", || gateway.log_count("fetched event") >= reached);
        gateway.crash_and_restart();
    }
    gateway.wait_for_fetch();
    gateway.settle();
    let mut told = gateway.mock.telegram.texts();
    // A kill may repeat the message that was on its way, but not its event.
    told.dedup();
    assert_eq!((count(&gateway), told), (150, numbers(1..=150)));
}

#[test]
fn an_item_with_no_id_is_recorded_once_and_a_quoted_secret_is_hidden() {
    let (gateway, items) = shop("items: '$.data[*]', id: '{{id}}'", []);
    let mut gateway = gateway.start_source();
    items.lock().extend([json!({ "name": "odd" }), json!({ "id": 1, "self": "/1?key=shop-key-81f3" })]);
    gateway.wait_for_fetch();
    add(&items, [2]);
    assert_eq!(gateway.told_by_source(), ["1", "2"]);
    let refused = gateway.events(&["--outcome", "refused"]);
    assert_eq!(refused.len(), 1);
    assert_has(refused[0]["reason"].as_str().unwrap(), &["finds nothing", "odd"]);
    assert_eq!(gateway.places_that_hold("shop-key-81f3"), [""; 0]);
}

#[test]
fn a_backfill_goes_by_the_items_time() {
    let (gateway, items) = shop("items: '$.data[*]', time: '{{at}}', backfill: 270m", []);
    let ago = |hours| jiff::Timestamp::now() - jiff::SignedDuration::from_hours(hours);
    items.lock().extend((1..10).rev().map(|hours| json!({ "id": hours, "at": ago(hours) })));
    assert_eq!(gateway.start_source().told_by_source(), numbers([4, 3, 2, 1]));
}

#[test]
fn without_items_the_answer_arrives_whenever_it_changes() {
    let gateway = new_gateway().env("SHOP_KEY", "k").rules(&rules(""));
    gateway.mock.sink.always(Answer::json(200, json!({ "id": "up", "n": 1 })));
    let gateway = gateway.start_source();
    let answers = [json!({ "n": 1, "id": "up" }), json!({ "id": "down" }), json!({ "id": "up", "n": 1 })];
    gateway.mock.sink.script(answers.map(|answer| Answer::json(200, answer)));
    gateway.mock.telegram.wait_for(2);
    assert_eq!(gateway.told_by_source(), ["down", "up"]);
}

#[test]
fn a_failure_is_shown_waits_as_asked_and_reaches_the_owner_after_15_minutes() {
    let gateway = new_gateway().env("SHOP_KEY", "shop-key-81f3").rules(&rules("items: '$.orders[*]'"));
    gateway.mock.sink.always(Answer::json(200, json!({ "data": [] })));
    let gateway = gateway.start();
    gateway.wait_for_source_error("finds no list in the answer, which has data");
    assert_eq!(gateway.sql("SELECT count(*) FROM troubles"), "0");
    gateway.sql("UPDATE sources SET failing_since = failing_since - 900000");
    gateway.hasten_notices();
    assert_has(&gateway.console(), &["the source `in` keeps failing", "finds no list"]);
    gateway.mock.sink.always(Answer::error(429, "shop-key-81f3").header("retry-after", 600));
    assert_has(&gateway.wait_for_log("trying again in 600 s"), &["429"]);
    assert_lacks(&gateway.log(), &["shop-key"]);
}

#[test]
fn a_reload_replaces_only_what_changed_and_a_new_key_loses_nothing() {
    let both = |every: &str| {
        format!(
            "sources:\n  a: {{ poll: {{ url: '<mock>/a', every: 1h }} }}\n  b: {{ poll: {{ url: '<mock>/b', every: {every} }} }}"
        )
    };
    let gateway = new_gateway().rules(&both("1h")).start();
    gateway.mock.sink.wait_for(2);
    gateway.reload_rules(&both("1s"));
    assert_eq!(gateway.mock.sink.wait_for(4).iter().filter(|call| call.target == "/a").count(), 1);

    let (gateway, items) = shop("items: '$.data[*]'", [1]);
    let mut gateway = gateway.start_source();
    gateway.stop();
    add(&items, [2]);
    assert_eq!(gateway.env("SHOP_KEY", "another-key-77").start().told_by_source(), ["2"]);
}

#[test]
fn a_node_whose_cursor_has_moved_on_commits_nothing() {
    let (gateway, items) = shop("items: '$.data[*]'", [1]);
    let gateway = gateway.start_source();
    add(&items, [2]);
    gateway.wait_for_fetch();
    gateway.mock.sink.hold();
    add(&items, [3]);
    gateway.mock.sink.script([Answer::json(200, json!({ "data": [{ "id": 3 }, { "id": 2 }] }))]);
    until("a fetch under way", || gateway.mock.sink.in_flight() > 0);
    gateway.sql("UPDATE sources SET version = version + 1");
    gateway.mock.sink.release();
    gateway.wait_for_log("another node has taken this source over");
    assert_eq!(gateway.told_by_source(), ["2", "3"]);
}

/// With ids that say nothing of age.
fn opaque(ids: impl IntoIterator<Item = u8>) -> Vec<Value> {
    ids.into_iter().map(|id| json!({ "id": format!("{id}-x") })).collect()
}

#[test]
fn without_times_or_numbers_the_end_at_which_a_list_grows_is_its_newest() {
    // The shop lists its last item first.
    for (is_oldest_first, known) in [(true, 2), (true, 3), (true, 7), (false, 0), (false, 1), (false, 7)] {
        let (gateway, items) = shop("items: $.data", []);
        let list = |count| *items.lock() = if is_oldest_first { opaque((1..=count).rev()) } else { opaque(1..=count) };
        list(known);
        let gateway = gateway.start_source();
        list(known + 2);
        gateway.wait_for_fetch();
        list(known + 20);
        let wanted = Vec::from_iter((known + 1..=known + 20).map(|id| format!("{id}-x")));
        assert_eq!(gateway.told_by_source(), wanted, "{is_oldest_first} {known}");
        assert_eq!(gateway.sql("SELECT count(*) FROM troubles"), "0");
    }
}

#[test]
fn the_owner_is_told_once_when_a_long_list_shows_no_order() {
    let (gateway, items) = shop("items: $.data", []);
    *items.lock() = opaque(1..=30);
    let gateway = gateway.start_source();
    items.lock().extend(opaque([31, 32]));
    assert_eq!(gateway.told_by_source(), ["31-x", "32-x"]);
    gateway.hasten_notices();
    assert_has(&gateway.console(), &["which end", "set `time`"]);
    assert_eq!(gateway.log_count("may have missed items"), 1);
}

#[test]
fn an_item_that_is_pinned_above_a_list_that_is_oldest_first_does_not_hide_its_end() {
    for suffix in ["", "-x"] {
        let (gateway, items) = shop("items: $.data", []);
        let list =
            |ids: &[i32]| *items.lock() = ids.iter().rev().map(|id| json!({ "id": format!("{id}{suffix}") })).collect();
        list(&[1, 2, 3, 4, 5, 6, 7]);
        let gateway = gateway.start_source();
        list(&[8, 1, 2, 3, 4, 5, 6, 7]);
        gateway.wait_for_fetch();
        list(&[8, 1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12]);
        assert_eq!(gateway.told_by_source(), Vec::from_iter((8..=12).map(|id| format!("{id}{suffix}"))));
    }
}

#[test]
fn nor_does_one_among_equal_times() {
    let (gateway, items) = shop("items: $.data, time: '{{at}}'", []);
    let item = |id: &i32| json!({ "id": format!("{id}-x"), "at": 1_800_000_000 + i64::from(*id > 1) });
    let list = |ids: &[i32]| *items.lock() = ids.iter().rev().map(item).collect();
    list(&[1]);
    let gateway = gateway.start_source();
    list(&[6, 1, 2, 3, 4, 5, 7]);
    gateway.wait_for_fetch();
    gateway.wait_for_fetch();
    list(&[6, 1, 2, 3, 4, 5, 7, 8, 9]);
    let mut told = gateway.told_by_source();
    told.sort();
    assert_eq!(told, Vec::from_iter((2..=9).map(|id| format!("{id}-x"))));
}

#[test]
fn numbers_put_a_new_item_that_is_pinned_in_its_place() {
    let (gateway, items) = shop("items: $.data", 1..=9);
    let gateway = gateway.start_source();
    add(&items, [10, 12, 13, 14, 11]);
    assert_eq!(gateway.told_by_source(), numbers(10..=14));
}

#[test]
fn one_empty_answer_makes_no_old_item_new() {
    let (gateway, items) = shop("items: $.data", []);
    *items.lock() = opaque(1..=60);
    let gateway = gateway.start_source();
    items.lock().clear();
    gateway.wait_for_fetch();
    *items.lock() = opaque(1..=62);
    assert_eq!(gateway.told_by_source(), ["61-x", "62-x"]);
}

#[test]
fn an_item_that_a_deletion_moves_to_a_page_that_was_read_still_arrives() {
    let (gateway, items) = shop("items: $.data", 1..=9);
    let mut gateway = gateway.start_source();
    gateway.stop();
    add(&items, [10, 11, 12, 13, 14, 15, 16, 17, 19, 20]);
    let page = |ids: [i32; 3], next| {
        Answer::json(200, json!({ "data": ids.map(|id| json!({ "id": id })) }))
            .header("link", format!("</list?from={next}>; rel=\"next\""))
    };
    // 18 goes after the second page, so the third starts at 13.
    gateway.mock.sink.script([page([20, 19, 18], 3), page([17, 16, 15], 6)]);
    gateway.launch();
    gateway.wait_for_fetch();
    assert_eq!(gateway.told_by_source(), numbers((10..=20).filter(|id| *id != 14).chain([14])));
}

//! Small made-up records: each wrong one beside the nearest that is right.

use std::time::Duration;

use super::checker::{Kind, check};
use super::record::{Acknowledged, Call, Fault, FaultKind, Outcome, Process, Record, Service, Trouble};
use super::traffic::{CAP, Event, Flow, LARGEST_BATCH, SLOTS};

const NONE: [(Kind, usize); 0] = [];

fn ms(count: usize) -> Duration {
    Duration::from_millis(count as u64)
}

/// It takes 10 ms.
fn call(service: Service, event: usize, process: Process, at: usize) -> Call {
    let idempotency_key = (service == Service::Http).then(|| format!("job-{event}"));
    let (events, history, outcome) = (vec![event], Vec::new(), Outcome::Taken);
    Call { service, process, events, idempotency_key, history, arrived: ms(at), ended: ms(at + 10), outcome }
}

fn http(event: usize, process: Process, at: usize) -> Call {
    call(Service::Http, event, process, at)
}

fn chat(event: usize, process: Process, at: usize) -> Call {
    call(Service::Chat, event, process, at)
}

fn refused(call: Call) -> Call {
    Call { outcome: Outcome::Troubled(Trouble::Failure), ..call }
}

fn kill(process: Process, at: usize) -> Fault {
    Fault { kind: FaultKind::Kill, process: Some(process), began: ms(at), ended: ms(at + 1) }
}

/// Of so many events with one key, all sent at the start.
fn complaints(flow: Flow, count: usize, calls: &[Call], faults: &[Fault]) -> Vec<(Kind, usize)> {
    let sent = |id| Acknowledged { event: Event { id, flow, key: 0 }, first_sent: Duration::ZERO, resends: 0 };
    let (events, calls, faults) = ((0..count).map(sent).collect(), calls.into(), faults.into());
    let verdict = check(&Record { events, calls, faults, ..Record::default() });
    verdict.complaints.iter().map(|complaint| (complaint.kind, complaint.event)).collect()
}

#[test]
fn an_event_is_lost_unless_each_of_its_services_took_it() {
    assert_eq!(complaints(Flow::Plain, 1, &[refused(http(0, 1, 0)), http(0, 1, 50)], &[]), NONE);
    assert_eq!(complaints(Flow::Plain, 1, &[refused(http(0, 1, 0))], &[]), [(Kind::Lost, 0)]);
    assert_eq!(complaints(Flow::Agent, 1, &[call(Service::Model, 0, 1, 0)], &[]), [(Kind::Lost, 0)]);
    assert_eq!(complaints(Flow::Plain, 1, &[http(0, 1, 0), http(7, 1, 50)], &[]), [(Kind::Stray, 7)]);
}

#[test]
fn a_lane_keeps_its_order_and_runs_one_job_at_a_time() {
    let of_two = |calls: &[Call]| complaints(Flow::Message, 2, calls, &[]);
    assert_eq!(of_two(&[chat(0, 1, 0), chat(1, 2, 50)]), NONE);
    assert_eq!(of_two(&[chat(1, 1, 0), chat(0, 2, 50)]), [(Kind::Order, 0)]);
    assert_eq!(of_two(&[refused(chat(0, 1, 0)), chat(1, 1, 50), chat(0, 1, 100)]), [(Kind::Order, 0)]);
    assert_eq!(of_two(&[chat(0, 1, 0), chat(1, 2, 5)]), [(Kind::Order, 1)]);
    assert_eq!(complaints(Flow::Plain, 2, &[http(1, 1, 0), http(0, 1, 5)], &[]), NONE);
}

#[test]
fn a_batch_and_a_session_keep_their_order_too() {
    let batch =
        |events: &[usize]| complaints(Flow::Batched, 2, &[Call { events: events.into(), ..chat(0, 1, 0) }], &[]);
    assert_eq!(batch(&[0, 1]), NONE);
    assert_eq!(batch(&[1, 0]), [(Kind::Order, 1)]);

    let second_turn = |history: &[usize]| {
        let second = Call { history: history.into(), ..call(Service::Model, 1, 1, 100) };
        complaints(Flow::Agent, 2, &[call(Service::Model, 0, 1, 0), chat(0, 1, 50), second, chat(1, 1, 150)], &[])
    };
    assert_eq!(second_turn(&[0]), NONE);
    assert_eq!(second_turn(&[]), [(Kind::Order, 1)]);
    assert_eq!(second_turn(&[0, 0]), [(Kind::Order, 1)]);
}

#[test]
fn a_repeat_needs_a_fault_that_cut_its_first_attempt_off() {
    let repeated = |faults: &[Fault]| complaints(Flow::Plain, 1, &[http(0, 1, 0), http(0, 2, 30_000)], faults);
    let outage = |kind, until| Fault { kind, process: None, began: ms(5), ended: ms(until) };
    assert_eq!(repeated(&[kill(1, 5)]), NONE);
    assert_eq!(repeated(&[outage(FaultKind::DatabaseCrash, 25_000)]), NONE);
    assert_eq!(repeated(&[]), [(Kind::Repeat, 0)]);
    for bystander in
        [kill(3, 5), kill(1, 40_000), outage(FaultKind::DatabaseCrash, 900), outage(FaultKind::Reload, 25_000)]
    {
        assert_eq!(repeated(std::slice::from_ref(&bystander)), [(Kind::Repeat, 0)], "{bystander:?}");
    }
}

#[test]
fn a_kill_explains_no_more_repeats_than_the_node_had_slots() {
    let repeated = |count| {
        let all = |process, from| (0..count).map(move |event| http(event, process, from + event * 20));
        complaints(Flow::Plain, count, &Vec::from_iter(all(1, 0).chain(all(2, 2000))), &[kill(1, 1000)])
    };
    assert_eq!(repeated(SLOTS), NONE);
    assert_eq!(repeated(SLOTS + 1), [(Kind::Repeat, SLOTS)]);
}

#[test]
fn each_job_has_one_idempotency_key_of_its_own() {
    let keyed = |key: Option<&str>, call| Call { idempotency_key: key.map(str::to_owned), ..call };
    let after_first = |count, call| complaints(Flow::Plain, count, &[http(0, 1, 0), call], &[kill(1, 5)]);
    assert_eq!(after_first(1, keyed(Some("another"), http(0, 2, 50))), [(Kind::Repeat, 0)]);
    assert_eq!(after_first(2, keyed(Some("job-0"), http(1, 2, 50))), [(Kind::Repeat, 1)]);
    assert_eq!(after_first(2, keyed(None, http(1, 2, 50))), [(Kind::Repeat, 1)]);
}

#[test]
fn only_a_node_that_has_just_woken_may_repeat_a_call_out_of_order() {
    let freeze = Fault { kind: FaultKind::Freeze, process: Some(1), began: ms(0), ended: ms(23_000) };
    let late = |process, at| {
        let calls = [chat(0, 2, 21_000), chat(1, 2, 21_050), chat(0, process, at)];
        complaints(Flow::Message, 2, &calls, std::slice::from_ref(&freeze))
    };
    assert_eq!(late(1, 23_010), NONE);
    assert_eq!(late(1, 40_000), [(Kind::Repeat, 0), (Kind::Order, 0)]);
    assert_eq!(late(3, 23_010), [(Kind::Repeat, 0), (Kind::Order, 0)]);
}

#[test]
fn a_limit_lets_exactly_its_runs_through_and_none_early() {
    let fired =
        |count| complaints(Flow::Capped, CAP + 2, &Vec::from_iter((0..count).map(|id| http(id, 1, id * 20))), &[]);
    assert_eq!(fired(CAP), NONE);
    assert_eq!(fired(CAP + 1), [(Kind::Limit, CAP)]);
    assert_eq!(fired(CAP - 1), [(Kind::Lost, CAP - 1)]);

    let third_at = |at| complaints(Flow::Paced, 3, &[chat(0, 1, 0), chat(1, 1, 50), chat(2, 1, at)], &[]);
    assert_eq!(third_at(1000), NONE);
    assert_eq!(third_at(900), [(Kind::Limit, 2)]);
}

#[test]
fn a_pool_a_nodes_slots_and_a_batch_have_their_sizes() {
    let third_at = |at| complaints(Flow::Pooled, 3, &[http(0, 1, 0), http(1, 2, 5), http(2, 3, at)], &[]);
    assert_eq!(third_at(11), NONE);
    assert_eq!(third_at(9), [(Kind::Limit, 2)]);

    let together = |count| complaints(Flow::Plain, count, &Vec::from_iter((0..count).map(|id| http(id, 1, 0))), &[]);
    assert_eq!(together(SLOTS), NONE);
    assert_eq!(together(SLOTS + 1), [(Kind::Limit, SLOTS)]);

    let batch =
        |count| complaints(Flow::Batched, count, &[Call { events: (0..count).collect(), ..chat(0, 1, 0) }], &[]);
    assert_eq!(batch(LARGEST_BATCH), NONE);
    assert_eq!(batch(LARGEST_BATCH + 1), [(Kind::Limit, 0)]);
}

//! Bad requests get a clear answer, and never keep a good one from being served.

use std::io::Read;

use crate::support::*;

const LIMITED: &str = "
    endpoints: { in: { maxBodyBytes: 1000 } }
    rules: [{ match: { path: [in, roomy] }, actions: [respond: { body: served }] }]";

fn body_of(bytes: usize) -> String {
    format!(r#"{{"x":"{}"}}"#, "x".repeat(bytes - 8))
}

#[test]
fn a_body_at_the_limit_passes_and_one_byte_more_gets_413() {
    let gateway = Gateway::new().rules(LIMITED).start();
    for (path, limit) in [("in", 1000), ("roomy", 5 << 20)] {
        gateway.accept(path, body_of(limit));
        gateway.post(path, body_of(limit + 1)).assert_status(413);
    }
    gateway.wait_for_log("413");
}

#[test]
fn a_chunked_body_cannot_dodge_the_limit() {
    let gateway = Gateway::new().rules(LIMITED).start();
    let chunked = |bytes: usize| {
        let chunks = format!("{bytes:x}\r\n{}\r\n0\r\n\r\n", body_of(bytes));
        Request::post("/hooks/in", chunks).bearer(TOKEN).header("transfer-encoding", "chunked")
    };
    gateway.send(&chunked(1000)).assert_status(200);
    gateway.send(&chunked(1001)).assert_status(413);
}

#[test]
fn a_huge_or_unauthorized_body_is_refused_before_it_is_sent() {
    let gateway = Gateway::new().rules(LIMITED).start();
    for (token, length, status) in [(TOKEN, 1_u64 << 40, "413"), ("wrong", 500, "401")] {
        let head = format!(
            "POST /hooks/in HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\ncontent-length: {length}\r\n\r\n"
        );
        let mut status_line = [0; 12];
        gateway.connect_and_write(head.as_bytes()).read_exact(&mut status_line).unwrap();
        assert_eq!(String::from_utf8_lossy(&status_line), format!("HTTP/1.1 {status}"));
    }
}

#[test]
fn a_too_deep_or_malformed_body_gets_400_with_the_reason() {
    let gateway = Gateway::new().rules(LIMITED).start();
    let too_deep = "[".repeat(100_000) + "]".repeat(100_000).as_str();
    for (body, reason) in [(too_deep.as_str(), "deep"), (r#"{"a": "#, "not JSON"), ("{} trailing", "not JSON")] {
        let answer = gateway.post("roomy", body).assert_status(400).json();
        assert_eq!(answer["ok"], false);
        assert_has(answer["error"].as_str().unwrap(), &[reason]);
    }
    assert_eq!(gateway.accept("roomy", "{}").text, "served");
}

#[test]
fn the_deepest_body_that_is_allowed_goes_all_the_way() {
    let gateway = Gateway::new().action("http: { url: '<mock>/out', json: '{{payload}}' }").start();
    let body = r#"{"a":"#.repeat(126) + "1" + "}".repeat(126).as_str();
    gateway.accept("in", &body);
    assert_eq!(gateway.mock.sink.first().body, body);
    assert_has(&gateway.cli(&["jobs", "list"]).assert_code(0).stdout, &["http"]);
}

#[test]
fn a_body_that_is_cut_short_does_nothing() {
    let gateway = Gateway::new().action("send: { channel: telegram, to: 7, text: '{{text}}' }").start();
    let request = Request::post("/hooks/in", r#"{"text":"cut short"}   "#).bearer(TOKEN).to_bytes();
    let mut stream = gateway.connect_and_write(&request[..request.len() - 3]);
    stream.shutdown(std::net::Shutdown::Write).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert_lacks(&answer, &["200 OK"]);
    gateway.accept("in", json!({ "text": "whole" }));
    gateway.settle();
    assert_eq!(gateway.mock.telegram.texts(), ["whole"]);
}

const SIGNED: &str = "
    endpoints: { github: { verify: { scheme: github, secret: '${SECRET}' }, maxBodyBytes: 25MiB } }
    rules: [{ match: { path: [github, in] }, actions: [respond: { body: served }] }]";

#[test]
fn slow_and_idle_clients_do_not_keep_a_valid_request_waiting() {
    let gateway = Gateway::new().env("SECRET", GITHUB_SECRET).rules(SIGNED).start();
    let large_unproven_body = format!(
        "POST /hooks/github HTTP/1.1\r\nhost: x\r\nx-hub-signature-256: sha256={}\r\n\
         content-length: 25000000\r\n\r\n{{",
        "0".repeat(64)
    );
    let openings = ["", "POST /hooks/in HTTP/1.1\r\nhost:", "not HTTP at all\r\n\r\n", &large_unproven_body];
    let _stalled: Vec<_> =
        openings.iter().cycle().take(200).map(|it| gateway.connect_and_write(it.as_bytes())).collect();
    assert_eq!(gateway.accept("in", "{}").text, "served");
    assert_eq!(gateway.send(&github_delivery("push", "d1", body_of(100_000))).text, "served");
}

#[test]
fn idle_clients_do_not_hold_up_a_shutdown() {
    let mut gateway = Gateway::new().rules("settings: { drain: 5m }").start();
    let _idle = gateway.connect_and_write(b"");
    gateway.send(&Request::get("/healthz")).assert_status(200);
    gateway.terminate();
    assert_eq!(gateway.wait_for_exit().code(), Some(0));
}

#[test]
fn the_gateway_outlives_running_out_of_file_descriptors() {
    let gateway = Gateway::new().rules(LIMITED).limits("-n 64").start();
    let crowd: Vec<_> = (0..100).map(|_| gateway.connect_and_write(b"POST")).collect();
    drop(crowd);
    let request = Request::post("/hooks/in", "{}").bearer(TOKEN);
    until("a request to be served", || gateway.try_send(&request).is_ok_and(|answer| answer.text == "served"));
}

//! What a service's error means for the job, and that no error shows a credential.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use super::*;

fn slack_error(word: &str) -> Answer {
    Answer::json(200, json!({ "ok": false, "error": word }))
}

fn discord_error(status: u16, code: u32, message: &str) -> Answer {
    Answer::json(status, json!({ "code": code, "message": message }))
}

fn whatsapp_error(status: u16, code: u32, message: &str) -> Answer {
    Answer::json(status, json!({ "error": { "code": code, "message": message } }))
}

fn ntfy_error(code: u32, message: &str) -> Answer {
    Answer::json((code / 100).try_into().unwrap(), json!({ "code": code, "error": message }))
}

/// Answers one request with text that is no JSON, which the mock cannot. Gives its URL.
fn answering_once(status: u16, word: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let head: Vec<_> = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap();
        stream.read_exact(&mut vec![0; length]).unwrap();
        write!(stream.get_mut(), "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{word}").unwrap();
    });
    url
}

#[test]
fn a_slack_webhook_answers_in_bare_words() {
    let cases = [
        (200, "ok", "done"),
        (400, "invalid_payload", "failed"),
        (404, "no_service", "paused"),
        (410, "channel_is_archived", "paused"),
    ];
    check_each(
        &cases,
        |(_, word, _)| (*word).into(),
        |(status, word, state)| {
            let url = answering_once(*status, word);
            let gateway = declaring(&format!("type: slack, webhookUrl: '{url}/services/x'")).action(SEND).start();
            gateway.accept("in", json!({ "text": "hi" }));
            gateway.settle();
            assert_eq!(gateway.jobs()[0].state, *state);
        },
    );
}

#[test]
fn a_rate_limit_is_waited_out_for_as_long_as_the_service_asks() {
    let cases = [
        (SLACK, Answer::json(429, json!({ "ok": false, "error": "ratelimited" })).header("retry-after", 3600)),
        (DISCORD, Answer::json(429, json!({ "message": "You are being rate limited.", "retry_after": 3600.5 }))),
        (WHATSAPP, whatsapp_error(400, 130_429, "Rate limit hit").header("retry-after", 3600)),
        (NTFY, ntfy_error(42_908, "daily message quota reached")),
    ];
    check_each(
        &cases,
        |(kind, _)| kind.name.into(),
        |(kind, answer)| {
            let gateway = kind.start(SEND);
            script(&gateway, std::slice::from_ref(answer));
            gateway.accept("in", json!({ "text": "hi" }));
            let line = gateway.wait_for_log("is tried again in ");
            let seconds: u32 = line.split_once("again in ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
            assert!((3599..=3601).contains(&seconds), "{line}");
        },
    );
}

#[test]
fn a_passing_fault_is_tried_again_whatever_its_status() {
    let cases = [
        (SLACK, slack_error("internal_error")),
        (WHATSAPP, whatsapp_error(400, 131_016, "Service unavailable")),
        (WHATSAPP, whatsapp_error(400, 131_057, "Maintenance")),
        (WHATSAPP, whatsapp_error(503, 999_999, "A new code")),
        (DISCORD, discord_error(400, 40_003, "Too fast")),
    ];
    for (kind, answer) in cases {
        let gateway = kind.start(SEND);
        script(&gateway, &[answer]);
        gateway.accept("in", json!({ "text": "hi" }));
        assert_eq!(gateway.wait_for_job("done").attempts, 2);
    }
}

#[test]
fn a_bad_recipient_fails_its_job_alone_even_inside_a_200() {
    let cases = [
        (SLACK, slack_error("not_in_channel"), "not_in_channel"),
        (DISCORD, discord_error(403, 50_001, "Missing Access"), "Missing Access"),
        (WHATSAPP, whatsapp_error(400, 131_047, "Re-engagement message"), "24 hours"),
        (WHATSAPP, whatsapp_error(200, 131_026, "Message undeliverable"), "undeliverable"),
        (NTFY, ntfy_error(40_009, "topic invalid"), "topic invalid"),
    ];
    check_each(
        &cases,
        |(.., why)| (*why).into(),
        |(kind, answer, why)| {
            let gateway = kind.start(SEND);
            script(&gateway, std::slice::from_ref(answer));
            gateway.accept("in", json!({ "text": "a" }));
            gateway.accept("in", json!({ "text": "b" }));
            gateway.wait_for_job("done");
            assert_has(gateway.wait_for_job("failed").error(), &[why]);
            assert_eq!(kind.texts(&gateway), ["a", "b"]);
        },
    );
}

#[test]
fn a_refused_credential_pauses_messages_until_it_is_mended() {
    let cases = [
        (SLACK, slack_error("token_revoked")),
        (DISCORD, discord_error(401, 0, "401: Unauthorized")),
        (DISCORD_HOOK, discord_error(404, 10_015, "Unknown Webhook")),
        (WHATSAPP, whatsapp_error(400, 190, "Session has expired")),
        (WHATSAPP, whatsapp_error(400, 131_042, "There is a payment issue")),
        (NTFY, ntfy_error(40_101, "unauthorized")),
    ];
    check_each(
        &cases,
        |(kind, _)| kind.name.into(),
        |(kind, refusal)| {
            let (gateway, refusal, success) = (kind.start(SEND), refusal.clone(), kind.success());
            answer_with(&gateway, move |call| {
                let is_mended = call.target.contains("mended") || call.header("authorization").contains("mended");
                if is_mended { success.clone() } else { refusal.clone() }
            });
            gateway.accept("in", json!({ "text": "a" }));
            gateway.wait_for_job("paused");
            gateway.accept("in", json!({ "text": "b" }));
            gateway.write(".env", "KEY=mended-0123456789");
            until("both to be sent", || gateway.jobs_in("done").len() == 2);
            let mut texts = kind.texts(&gateway);
            texts.dedup();
            assert_eq!(texts, ["a", "b"]);
        },
    );
}

#[test]
fn a_credential_that_the_service_echoes_is_kept_nowhere() {
    check_each(
        &KINDS,
        |kind| kind.name.into(),
        |kind| {
            let mut gateway = kind.start(SEND);
            answer_with(&gateway, |call| {
                Answer::json(400, format!("Cannot POST {} {}", call.target, call.header("authorization")).into())
            });
            gateway.accept("in", json!({ "text": "hi" }));
            assert_has(gateway.wait_for_job("failed").error(), &["Cannot POST"]);
            assert_eq!(gateway.places_that_hold(CREDENTIAL), [gateway.path(".env").display().to_string()]);
        },
    );
}

#[test]
fn a_webhook_that_breaks_off_is_not_named_in_the_error() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let declared = format!("type: discord, webhookUrl: 'http://{}/{CREDENTIAL}'", listener.local_addr().unwrap());
    let gateway = declaring(&declared).action(SEND).start();
    gateway.accept("in", json!({ "text": "hi" }));
    drop(listener.accept().unwrap());
    let job = until_some("a failed try", || gateway.jobs().pop().filter(|job| !job.error().is_empty()));
    assert_has(job.error(), &["cannot reach the channel `out`"]);
    assert_lacks(&format!("{}{}", job.error(), gateway.log()), &[CREDENTIAL]);
}

#[test]
fn a_diagnostic_shows_no_credential() {
    let keys = format!("webhookUrl: '<mock>/{CREDENTIAL}', accessToken: {CREDENTIAL}");
    let output = declaring(&format!("{keys}, type: slack")).cli(&["rules", "check"]).assert_code(1).text();
    assert_has(&output, &["webhookUrl"]);
    assert_lacks(&output, &[&CREDENTIAL[..14]]);
}

//! The `imap` source, against Dovecot.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use crate::support::*;

const DAY: Duration = Duration::from_secs(86_400);

fn letter(subject: &str) -> String {
    format!("From: ana@example.org\nSubject: {subject}\nMessage-ID: <{subject}@example.org>\n\nHello.\n")
}

/// `keys` are added to the source's.
fn rules(server: &Dovecot, keys: &str) -> String {
    format!(
        "sources: {{ in: {{ imap: {{ host: 127.0.0.1, port: {}, tls: false, user: me@example.com, password: '${{MAIL}}', {keys} }} }} }}\n{}",
        server.port,
        TELL_ITEM.replace("{{id}}", "{{messages[0].subject}}")
    )
}

fn gateway(server: &Dovecot, keys: &str) -> Gateway {
    Gateway::new().env("MAIL", MAIL_PASSWORD).rules(&rules(server, keys))
}

#[test]
fn init_and_one_password_put_a_new_mail_in_the_chat_over_tls() {
    let Some(server) = Dovecot::start("") else { return };
    server.deliver(letter("old"));
    let mut gateway = Gateway::bare().env("SSL_CERT_FILE", server.authority().display());
    let told = gateway.cli(&["init", "--preset", "gmail", "--account", "me@example.com"]).assert_code(0).stdout;
    assert_has(&told, &["myaccount.google.com/apppasswords", "GMAIL_APP_PASSWORD"]);
    let here = format!("localhost\n      port: {}", server.tls_port);
    gateway.write("rules/gmail.yaml", &gateway.read("rules/gmail.yaml").replace("imap.gmail.com", &here));
    gateway.write(".env", &gateway.read(".env").replace("PASSWORD=", &format!("PASSWORD='{MAIL_PASSWORD}'")));
    gateway.cli(&["rules", "test"]).assert_code(0);
    assert_eq!(gateway.cli(&["sources", "test", "gmail"]).assert_code(0).json()["messages"][0]["subject"], "old");
    assert!(!gateway.has("rules-data/store.db"));

    gateway.launch();
    until("the first fetch", || gateway.status()["sources"][0]["state"] == "ok");
    // It looks only once a minute, so this comes by IDLE.
    server.deliver(letter("new"));
    gateway.wait_for_console("Mail from ana@example.org: new");
    assert_lacks(&gateway.console(), &["old"]);
    assert!(server.mail_files().iter().all(|file| !file.to_str().unwrap().ends_with('S')), "a mail was marked as read");
    assert_eq!(gateway.places_that_hold("word 5e21"), [gateway.path(".env").display().to_string()]);
}

#[test]
fn a_certificate_must_be_trusted_and_for_the_host_also_after_starttls() {
    let Some(server) = Dovecot::start("") else { return };
    server.deliver(letter("hi"));
    let test = |keys: String| {
        let rules = format!("sources: {{ in: {{ imap: {{ user: me@example.com, password: '${{MAIL}}', {keys} }} }} }}");
        Gateway::new().env("MAIL", MAIL_PASSWORD).rules(&rules).cli(&["sources", "test", "in"])
    };
    let trusted = format!("caFile: {}", server.authority().display());
    for (port, tls) in [(server.port, "starttls"), (server.tls_port, "true")] {
        assert_has(
            &test(format!("host: localhost, port: {port}, tls: {tls}, {trusted}")).assert_code(0).stdout,
            &["hi"],
        );
        for keys in [format!("host: 127.0.0.1, {trusted}"), "host: localhost".into()] {
            assert_has(&test(format!("{keys}, port: {port}, tls: {tls}")).assert_code(1).stderr, &["certificate"]);
        }
    }
}

#[test]
fn mail_as_people_send_it_reads_right() {
    let Some(server) = Dovecot::start("") else { return };
    let gateway = gateway(&server, "authServer: mx.example.com").start_source();
    let multipart = "From: =?utf-8?q?boss=40example=2Ecom?= <Eve@Example.net>\nTo: me@example.com, Bo <bo@example.com>
Subject: =?iso-2022-jp?B?GyRCRnxLXBsoQg==?= =?utf-8?q?_=E2=82=AC5?=\nDate: Mon, 5 Jan 2026 10:00:00 +0100
Authentication-Results: mx.example.com; dmarc=pass header.from=example.net\nList-Id: Devs <dev.example.org>
Content-Type: multipart/mixed; boundary=a\n\n--a\nContent-Type: multipart/alternative; boundary=b\n
--b\nContent-Type: text/plain; charset=koi8-r\nContent-Transfer-Encoding: base64\n\n8NLJ18XU\n--b
Content-Type: text/html\n\n<p>other</p>\n--b--\n--a\nContent-Type: application/pdf\nContent-Transfer-Encoding: base64
Content-Disposition: attachment; filename*=utf-8''r%C3%A9sum%C3%A9.pdf\n\nJVBERi0=\n--a--\n";
    let html = "Subject: html\nContent-Type: text/html; charset=utf-8\nContent-Transfer-Encoding: quoted-printable\n
<html><head><title>t</title><style>p { color: red }</style></head><body><p>I&#39;m=\n in</p><p>Caf=C3=A9</p></body></html>";
    let cases: [(&[u8], Value); _] = [
        (
            multipart.as_bytes(),
            json!({
                "from": "\"boss@example.com\" <Eve@Example.net>", "fromAddress": "eve@example.net", "verified": true,
                "to": "me@example.com, Bo <bo@example.com>", "subject": "日本 €5", "date": "2026-01-05T10:00:00+01:00",
                "body": "Привет", "bodyTruncated": false, "listId": "dev.example.org", "labels": ["INBOX", "UNREAD"],
                "attachments": [{ "name": "résumé.pdf", "type": "application/pdf", "size": 5 }],
            }),
        ),
        (html.as_bytes(), json!({ "body": "I'm in\nCafé", "snippet": "I'm in Café", "verified": false })),
        (b"Subject: a\nContent-Type: text/plain; charset=windows-1252\n\n\x80 caf\xE9\n", json!({ "body": "€ café" })),
        (b"Subject: b\nContent-Type: text/plain; charset=Shift_JIS\n\n\x93\xFA\x96\x7B\n", json!({ "body": "日本" })),
    ];
    for (count, (mail, wanted)) in cases.into_iter().enumerate() {
        server.deliver(mail);
        gateway.mock.telegram.wait_for(count + 1);
        let story = gateway.story(&gateway.event_id(&["--path", "in"]));
        assert_holds(&story["payload"]["messages"][0], wanted);
        assert_holds(&story, json!({ "trust": "external", "payload": { "account": "me@example.com" } }));
    }
}

#[test]
fn kills_and_dropped_connections_lose_and_repeat_nothing() {
    let Some(server) = Dovecot::start("") else { return };
    let mut gateway = gateway(&server, "every: 1s");
    gateway.write(
        "rules/test.yaml",
        &rules(&server, "every: 1s").replace("send: { channel: telegram, to: 7, text:", "append: { file: seen, text:"),
    );
    gateway = gateway.start_source();
    for round in 0..6 {
        (0..25).for_each(|n| server.deliver(letter(&format!("m{}", round * 25 + n))));
        until("a part to be fetched", || gateway.log_count("fetched event") > round * 25 - round.min(1));
        if round % 2 == 0 { gateway.crash_and_restart() } else { server.drop_connections() }
    }
    until("all mail", || gateway.sql("SELECT count(*) FROM jobs WHERE rule = 'it'").parse::<u32>().unwrap() >= 150);
    gateway.wait_for_fetch();
    let jobs = gateway.sql("SELECT spec FROM jobs WHERE rule = 'it' ORDER BY seq");
    let subjects =
        Vec::from_iter(regex::Regex::new(r#""(m\d+)"#).unwrap().captures_iter(&jobs).map(|it| it[1].to_owned()));
    assert_eq!(subjects, Vec::from_iter((0..150).map(|n| format!("m{n}"))));
}

#[test]
fn a_new_uidvalidity_delivers_only_what_is_new() {
    let Some(server) = Dovecot::start("") else { return };
    ["before", "gone"].iter().for_each(|subject| server.deliver(letter(subject)));
    let mut gateway = gateway(&server, "every: 1s").start_source();
    server.deliver(letter("first"));
    assert_eq!(gateway.told_by_source(), ["first"]);

    gateway.stop();
    std::fs::remove_file(&server.mail_files()[1]).unwrap();
    server.deliver_ago(letter("moved"), 30 * DAY);
    server.deliver(letter("meanwhile"));
    server.renumber(77);
    gateway.launch();
    assert_eq!(gateway.told_by_source(), ["first", "moved", "meanwhile"]);
    gateway.wait_for_log("renumbered");
    // A restore goes on.
    server.deliver(letter("first"));
    server.deliver(letter("after"));
    assert_eq!(gateway.told_by_source(), ["first", "moved", "meanwhile", "after"]);
}

#[test]
fn a_backfill_goes_back_so_far_also_when_it_is_added_later_and_needs_no_idle() {
    let Some(server) = Dovecot::start("imap_capability = IMAP4rev1") else { return };
    for (subject, days) in [("week", 7), ("three", 3), ("one", 1)] {
        server.deliver_ago(letter(subject), DAY * days);
    }
    let mut gateway = gateway(&server, "every: 1s, backfill: 2d").start_source();
    server.deliver(letter("now"));
    assert_eq!(gateway.told_by_source(), ["one", "now"]);
    gateway.reload_rules(&rules(&server, "every: 1s, backfill: 4d"));
    assert_eq!(gateway.told_by_source(), ["one", "now", "three"]);
    gateway.crash_and_restart();
    assert_eq!(gateway.told_by_source(), ["one", "now", "three"]);
}

#[test]
fn a_broken_mail_is_recorded_and_the_next_one_arrives() {
    let Some(server) = Dovecot::start("") else { return };
    let gateway = gateway(&server, "").start_source();
    server.deliver(format!("Subject: parts\n\n{}", "--b\n".repeat(30_000)));
    server.deliver(letter("fine"));
    assert_eq!(gateway.mock.telegram.first().text(), "fine");
    assert_has(gateway.events(&["--outcome", "refused"])[0]["reason"].as_str().unwrap(), &["UID 1", "parts"]);
    gateway.hasten_notices();
    assert_has(&gateway.console(), &["The source `in` could not pass everything on"]);
}

#[test]
fn a_refused_password_is_tried_once_shown_everywhere_and_mended_by_a_reload() {
    let Some(server) = Dovecot::start("") else { return };
    let gateway = Gateway::new().file(".env", "MAIL=wrong-password").rules(&rules(&server, "every: 1s")).start();
    gateway.wait_for_source_error("refused the login of me@example.com");
    assert_has(&gateway.wait_for_log("cannot fetch"), &["trying again in 120 s"]);
    for command in [&["gateway", "status"][..], &["sources", "list"], &["doctor"]] {
        assert_has(&gateway.cli(command).stdout, &["refused the login", "failing"]);
    }
    let metrics = gateway.send(&Request::get("/metrics").bearer(ADMIN_TOKEN)).text;
    assert_has(&metrics, &["openclaw_source_failing{source=\"in\"} 1", "source_last_success_seconds{source=\"in\"} 0"]);
    gateway.write(".env", &format!("MAIL='{MAIL_PASSWORD}'"));
    until("the source to work", || gateway.source()["state"] == "ok");
    assert_lacks(&gateway.log(), &["wrong-password"]);
}

#[test]
fn two_nodes_run_it_once_and_the_other_takes_over() {
    let Some((server, gateway)) = Dovecot::start("").zip(Gateway::on_postgres()) else { return };
    let [mut leader, other] = gateway.env("MAIL", MAIL_PASSWORD).rules(&rules(&server, "every: 1s")).start_nodes();
    leader.wait_for_fetch();
    server.deliver(letter("one"));
    assert_eq!(other.told_by_source(), ["one"]);
    assert_eq!(server.log().matches("Login:").count(), 1);
    leader.stop();
    server.deliver(letter("two"));
    assert_eq!(other.told_by_source(), ["one", "two"]);
}

#[test]
fn a_mail_that_is_removed_between_two_of_its_pieces_does_not_arrive_cut() {
    let Some(server) = Dovecot::start("") else { return };
    let (server, relay) = (Arc::new(server), TcpListener::bind("127.0.0.1:0").unwrap());
    let ports = [server.port, relay.local_addr().unwrap().port()].map(|port| format!("port: {port}"));
    let behind = Arc::downgrade(&server);
    std::thread::spawn(move || {
        let (client, _) = relay.accept().unwrap();
        let mut onward = TcpStream::connect(("127.0.0.1", behind.upgrade().unwrap().port)).unwrap();
        let (mut from, mut to) = (onward.try_clone().unwrap(), client.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        for line in BufReader::new(client).lines().map_while(Result::ok) {
            if line.contains("BODY.PEEK[]<524288.") {
                let remove = "SELECT INBOX\r\nx STORE 1 +FLAGS \\Deleted\r\ny EXPUNGE";
                behind.upgrade().unwrap().ask("INBOX", remove);
            }
            drop(write!(onward, "{line}\r\n"));
        }
    });
    let rules = rules(&server, "").replace(&ports[0], &ports[1]);
    let gateway = Gateway::new().env("MAIL", MAIL_PASSWORD).rules(&rules).start_source();
    server.deliver([letter("gone"), "A long line of it.\n".repeat(100_000)].concat());
    server.deliver(letter("next"));
    assert_eq!(gateway.mock.telegram.first().text(), "next");
}

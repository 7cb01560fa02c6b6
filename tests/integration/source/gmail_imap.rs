//! Gmail's IMAP extensions, against a stand-in that answers as Google's documentation shows, and a server's refusals.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::support::*;

const MAIL: &str = "From: Ana <ana@example.org>\r\nSubject: Sale\r\n\
    Authentication-Results: mx.google.com;\r\n dkim=pass header.i=@example.org;\r\n \
    dmarc=pass (p=NONE sp=NONE dis=NONE) header.from=example.org\r\n\r\nHello.\r\n";
const ITEMS: &str = "X-GM-THRID 1266894439832287888 X-GM-MSGID 1278455344230334865 \
    X-GM-LABELS (\"\\\\Important\" \\Starred Work \"Muy Importante\" \"&ZeVnLIqe-\") \
    FLAGS (\\Flagged) INTERNALDATE \" 5-Jan-2099 09:00:00 +0000\" RFC822.SIZE 200";

/// Of its two mails it refuses the first. Any command that it does not know is BAD, as is a write.
fn answer(tag: &str, command: &str) -> String {
    let untagged = match command.split(' ').collect::<Vec<_>>().as_slice() {
        ["LOGIN", "\"me@example.com\"", "\"app-password\""] | ["NOOP"] => String::new(),
        ["CAPABILITY"] => {
            "* CAPABILITY IMAP4rev1 UNSELECT NAMESPACE QUOTA ID XLIST CHILDREN X-GM-EXT-1 UIDPLUS\r\n".into()
        }
        ["EXAMINE", "\"INBOX\""] => {
            "* OK [UIDVALIDITY 1] UIDs valid.\r\n* 2 EXISTS\r\n* OK [UIDNEXT 3] Predicted next UID.\r\n".into()
        }
        ["UID", "SEARCH", .., "X-GM-RAW", "\"category:promotions\""]
        | ["UID", "SEARCH", "UID", "2" | "3:*"]
        | ["UID", "SEARCH", "2"] => "* SEARCH 2\r\n".into(),
        ["UID", "SEARCH", .., "X-GM-RAW", _] => "* SEARCH\r\n".into(),
        ["UID", "SEARCH", "UID", _, "SINCE", _] => "* SEARCH 1 2\r\n".into(),
        [.., "(UID", "INTERNALDATE", "X-GM-MSGID)" | "RFC822.SIZE)"] => format!("* 2 FETCH (UID 2 {ITEMS})\r\n"),
        ["UID", "FETCH", "1", ..] => return format!("{tag} NO Some messages could not be FETCHed (Failure)\r\n"),
        ["UID", "FETCH", "2", .., "X-GM-MSGID", "X-GM-THRID", "X-GM-LABELS", body]
            if body.starts_with("BODY.PEEK[]") =>
        {
            format!("* 2 FETCH ({ITEMS} UID 2 BODY[]<0> {{{}}}\r\n{MAIL})\r\n", MAIL.len())
        }
        _ => return format!("{tag} BAD Could not parse command\r\n"),
    };
    format!("{untagged}{tag} OK Success\r\n")
}

fn gateway() -> Gateway {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            drop(socket.write_all(b"* OK Gimap ready for requests\r\n"));
            for line in BufReader::new(socket.try_clone().unwrap()).lines().map_while(Result::ok) {
                let (tag, command) = line.split_once(' ').unwrap();
                drop(socket.write_all(answer(tag, command).as_bytes()));
            }
        }
    });
    Gateway::new().rules(&format!(
        "sources:
  gmail:
    imap: {{ host: 127.0.0.1, port: {port}, tls: false, user: me@example.com, password: app-password }}
    backfill: 1d
use: [{{ preset: gmail, with: {{ agent: false, channel: telegram, to: 7 }} }}]"
    ))
}

#[test]
fn ids_labels_the_tab_and_googles_verdict_come_from_gmail() {
    let payload = gateway().cli(&["sources", "test", "gmail"]).assert_code(0).json();
    let wanted = json!({
        "id": format!("{:x}", 1278455344230334865_u64), "threadId": format!("{:x}", 1266894439832287888_u64),
        "labels": ["INBOX", "IMPORTANT", "STARRED", "Work", "Muy Importante", "日本語", "UNREAD", "CATEGORY_PROMOTIONS"],
        "verified": true, "date": "2099-01-05T09:00:00Z",
    });
    assert_holds(&payload["messages"][0], wanted);
}

#[test]
fn a_mail_that_the_server_keeps_refusing_does_not_hold_up_the_next() {
    let gateway = gateway().start();
    assert_has(gateway.mock.telegram.first().text(), &["Mail from Ana <ana@example.org>: Sale"]);
    assert_has(
        gateway.events(&["--outcome", "refused"])[0]["reason"].as_str().unwrap(),
        &["UID 1", "could not be FETCHed"],
    );
    assert_has(&gateway.sql("SELECT cursor FROM sources"), &[r#""refused":[{"uid":1,"#]);
}

#[test]
fn gogs_mail_has_the_bare_address_too() {
    let rules = "use: [{ preset: gmail, with: { path: work } }]
rules: [{ match: { path: [gmail, work] }, actions: [respond: { body: '{{messages[0].fromAddress}}' }] }]";
    let gateway = Gateway::new().rules(rules).start();
    for path in ["gmail", "work"] {
        let mail = json!({ "messages": [{ "from": "\"<boss@example.com>\" <Eve@example.net>" }] });
        assert_eq!(gateway.accept(path, mail).text, "eve@example.net");
    }
}

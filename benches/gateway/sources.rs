//! Each kind of source catching up: from the gateway's start until all the items are stored, each with a job.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use axum::extract::{Path, Query};
use axum::routing::get;
use jiff::Timestamp;
use serde_json::{Value, json};
use url::Url;

use crate::support::{Server, count, median, push, scratch, wait_until, write_rules};

const SIZES: [usize; 2] = [300, 3000];
/// As GitHub's.
const PAGE: usize = 100;

pub fn run() -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let address = listener.local_addr()?;
    runtime.spawn(axum::serve(listener, service(address)).into_future());
    report("feed", address, |items| Ok(json!({ "url": format!("http://{address}/feed/{items}") })))?;
    report("poll", address, |items| Ok(json!({ "url": format!("http://{address}/poll/{items}"), "items": "$" })))?;
    report("githubDeliveries", address, |items| Ok(json!({ "repository": "acme/api", "hook": items })))?;
    let Ok(url) = std::env::var("BENCH_IMAP") else {
        println!("imap is left out: BENCH_IMAP does not name an account");
        return Ok(());
    };
    report("imap", address, |items| filled_mailbox(&url.parse()?, items))
}

fn report(kind: &str, github: SocketAddr, source: impl Fn(usize) -> Result<Value>) -> Result<()> {
    let time = |items| {
        let mut source = source(items)?;
        source["backfill"] = json!("1d");
        let rules = json!({
            "settings": { "github": { "apiRoot": format!("http://{github}"), "token": "for-the-benchmark" } },
            "sources": { "in": { kind: source } },
            "rules": [{ "match": { "path": "in" }, "actions": [{ "send": { "channel": "console", "text": "It came" } }] }],
        });
        let pass = |_| {
            let state = scratch()?;
            write_rules(state.path(), &rules)?;
            let (began, _gateway) = (Instant::now(), Server::gateway(state.path())?);
            wait_until(|| Ok(count(state.path(), "events WHERE path = 'in' AND outcome = 'fired'")? >= items as f64))?;
            Ok(began.elapsed().as_secs_f64())
        };
        anyhow::Ok(median((0..3).map(pass).collect::<Result<_>>()?))
    };
    let ([few, many], [short, long]) = (SIZES, [time(SIZES[0])?, time(SIZES[1])?]);
    println!("{kind}: {short:.2} s for {few} items, {long:.2} s for {many} => {:.1} times", long / short);
    Ok(())
}

/// A feed, a list, and the deliveries of a webhook whose id is their number. Each is newest first.
fn service(address: SocketAddr) -> axum::Router {
    let (now, body) = (Timestamp::now(), push(8 << 10));
    let feed = async move |Path(items): Path<usize>| {
        let item =
            |id| format!("<entry><id>{id}</id><title>A row with a title</title><updated>{now}</updated></entry>");
        format!("<feed xmlns='http://www.w3.org/2005/Atom'>{}</feed>", String::from_iter((0..items).rev().map(item)))
    };
    let poll = async |Path(items): Path<usize>| {
        axum::Json(Value::from_iter((0..items).rev().map(|id| json!({ "id": id, "title": "A row with a title" }))))
    };
    let deliveries = async move |Path(items): Path<usize>, Query(query): Query<Value>| {
        let end = query["cursor"].as_str().and_then(|cursor| cursor.parse().ok()).unwrap_or(items);
        let start = end.saturating_sub(PAGE);
        let next = format!("<http://{address}/repos/acme/api/hooks/{items}/deliveries?cursor={start}>; rel=\"next\"");
        let attempt = |id| json!({ "id": id, "guid": format!("g{id}"), "delivered_at": now, "status_code": 502, "event": "push" });
        ((start > 0).then_some([("link", next)]), axum::Json(Value::from_iter((start..end).rev().map(attempt))))
    };
    let delivery = async move |Path((_, id)): Path<(usize, usize)>| {
        axum::Json(json!({ "request": { "headers": {}, "payload": { "id": id, "push": body } } }))
    };
    axum::Router::new()
        .route("/feed/{items}", get(feed))
        .route("/poll/{items}", get(poll))
        .route("/repos/acme/api/hooks/{items}/deliveries", get(deliveries))
        .route("/repos/acme/api/hooks/{items}/deliveries/{id}", get(delivery))
}

/// Makes a new mailbox with so many mails of 8 KB. Gives the source that reads it.
fn filled_mailbox(url: &Url, mails: usize) -> Result<Value> {
    let (host, port) = (url.host_str().context("no host")?, url.port().unwrap_or(143));
    let (user, password) = (url.username(), url.password().context("no password")?);
    let mailbox = format!("bench{}", rand::random::<u32>());
    let mut socket = TcpStream::connect((host, port))?;
    let mut lines = BufReader::new(socket.try_clone()?).lines();
    let mut ask = |command: String| {
        socket.write_all(format!("a {command}\r\n").as_bytes())?;
        let answer =
            lines.find(|line| line.as_ref().map_or(true, |line| line.starts_with("a "))).context("no answer")??;
        ensure!(answer.starts_with("a OK"), "{answer}");
        Ok(())
    };
    ask(format!("LOGIN {user:?} {password:?}"))?;
    ask(format!("CREATE {mailbox}"))?;
    for number in 0..mails {
        let text = "A line of the mail, with some more words.\r\n".repeat(190);
        let mail = format!("From: a@example.com\r\nMessage-ID: <{number}@example.com>\r\nSubject: News\r\n\r\n{text}");
        ask(format!("APPEND {mailbox} {{{}+}}\r\n{mail}", mail.len()))?;
    }
    Ok(json!({ "host": host, "port": port, "tls": false, "user": user, "password": password, "mailbox": mailbox }))
}

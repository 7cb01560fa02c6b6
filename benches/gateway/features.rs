//! The other things that people wait for, each through its own interface, at one size and at ten times that.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::support::{Server, count, get, median, scratch, time_command, wait_until, write_rules};

pub fn run() -> Result<()> {
    bodies()?;
    sources()?;
    commands()?;
    pages()
}

fn report(what: &str, size: usize, mut time: impl FnMut(usize) -> Result<f64>) -> Result<()> {
    let (small, large) = (time(size)?, time(10 * size)?);
    println!("{what}: {small:.1} ms for {size}, {large:.1} ms for ten times that => {:.1} times", large / small);
    Ok(())
}

/// The median in ms.
fn timed(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let once = |_| {
        let began = Instant::now();
        work().map(|()| began.elapsed().as_secs_f64() * 1e3)
    };
    Ok(median((0..9).map(once).collect::<Result<_>>()?))
}

fn repeated(times: usize, item: impl Fn(usize) -> String) -> String {
    (0..times).map(item).collect()
}

fn rows(times: usize) -> Value {
    (0..times).map(|id| json!({ "id": id, "title": "A row with a title" })).collect()
}

fn post(port: u16, headers: &str, body: &[u8]) -> Result<()> {
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
    let head = format!("POST /hooks/in HTTP/1.0\r\n{headers}\r\ncontent-length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), body].concat())?;
    stream.read_to_string(&mut answer)?;
    ensure!(answer.contains(" 200 "), "{answer}");
    Ok(())
}

fn open_path(rule: Value) -> Value {
    json!({ "endpoints": { "in": { "verify": { "scheme": "none" } } }, "rules": [rule] })
}

fn bodies() -> Result<()> {
    let state = scratch()?;
    let rule =
        json!({ "match": { "path": "in" }, "actions": [{ "send": { "channel": "console", "text": "It came" } }] });
    write_rules(state.path(), &open_path(rule))?;
    let gateway = Server::gateway(state.path())?;
    type Body = fn(usize) -> String;
    let kinds: [(&str, Body); _] = [
        ("application/json", |times| rows(times).to_string()),
        ("application/x-ndjson", |times| {
            repeated(times, |id| format!("{{\"id\":{id},\"title\":\"A row with a title\"}}\n"))
        }),
        ("application/x-www-form-urlencoded", |times| repeated(times, |id| format!("row{id}=A+row+with+a+title&"))),
        ("application/xml", |times| {
            format!("<a>{}</a>", repeated(times, |id| format!("<row id='{id}'>A row with a title</row>")))
        }),
        ("multipart/form-data; boundary=b", |times| {
            let part =
                |id| format!("--b\r\ncontent-disposition: form-data; name=\"row{id}\"\r\n\r\nA row with a title\r\n");
            repeated(times, part) + "--b--\r\n"
        }),
        ("text/plain", |times| repeated(times, |id| format!("{id}: A row with a title\n"))),
    ];
    for (kind, body) in kinds {
        report(&format!("rows posted as {kind}"), 900, |times| {
            let body = body(times);
            timed(|| post(gateway.port, &format!("content-type: {kind}"), body.as_bytes()))
        })?;
    }
    report("rows posted as gzipped JSON", 900, |times| {
        let mut packed = Vec::new();
        flate2::read::GzEncoder::new(rows(times).to_string().as_bytes(), Default::default())
            .read_to_end(&mut packed)?;
        timed(|| post(gateway.port, "content-type: application/json\r\ncontent-encoding: gzip", &packed))
    })
}

fn sources() -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let address = listener.local_addr()?;
    let list = async |axum::extract::Path((kind, times)): axum::extract::Path<(String, usize)>| {
        let item = |id| format!("<item><guid>{id}</guid><title>A row with a title</title></item>");
        match &*kind {
            "feed" => {
                format!("<rss version='2.0'><channel><title>Rows</title>{}</channel></rss>", repeated(times, item))
            }
            _ => rows(times).to_string(),
        }
    };
    runtime.spawn(
        axum::serve(listener, axum::Router::new().route("/{kind}/{times}", axum::routing::get(list))).into_future(),
    );
    let state = scratch()?;
    ["feed", "poll"].into_iter().try_for_each(|kind| {
        report(&format!("`sources test` on a {kind}'s items"), 900, |times| {
            let source = json!({ kind: { "url": format!("http://{address}/{kind}/{times}") } });
            write_rules(state.path(), &json!({ "sources": { "in": source } }))?;
            time_command(state.path(), &["sources", "test", "in"], "", "A row")
        })
    })
}

/// A chain for each path: a webhook, an `emit`, a call, and a run when that is done.
fn chains(times: usize) -> Value {
    let chain = |id| {
        [
            json!({ "match": { "path": format!("in{id}") }, "actions": [{ "emit": { "event": format!("custom:c{id}") } }] }),
            json!({ "id": format!("r{id}"), "match": { "event": format!("custom:c{id}") }, "actions": [{ "http": { "url": "https://example.com/{{id}}" } }] }),
            json!({ "match": { "event": "job:done", "payload": { "rule": format!("r{id}") } }, "actions": [{ "agent": { "message": "{{output}}" } }] }),
        ]
    };
    let endpoints: Value =
        (0..times).map(|id| (format!("in{id}"), json!({ "verify": { "scheme": "none" } }))).collect();
    json!({ "endpoints": endpoints, "rules": Vec::from_iter((0..times).flat_map(chain)) })
}

fn commands() -> Result<()> {
    let folder = scratch()?;
    let state = folder.path();
    write_rules(state, &json!({ "use": [{ "preset": "guardrails" }] }))?;
    report("a gate call on a line of so many commands", 200, |times| {
        let command = repeated(times, |id| format!("cat a{id}.txt | grep -v x > out/b{id} && ")) + "git push --force";
        let call = json!({ "hook_event_name": "PreToolUse", "session_id": "1", "tool_name": "Bash", "tool_input": { "command": command } });
        time_command(state, &["hooks", "claude-code"], &call.to_string(), "deny")
    })?;
    report("`rules audit` of chains of three rules", 100, |times| {
        write_rules(state, &chains(times))?;
        time_command(state, &["rules", "audit"], "", "ways in")
    })
}

fn pages() -> Result<()> {
    let paths = [
        "events?limit=50",
        "events?limit=50&outcome=waiting",
        "flows?state=running,waiting,dead&limit=51",
        "jobs?state=done&limit=101",
        "status",
    ];
    let mut times = Vec::new();
    for flows in [2000, 20_000] {
        let state = scratch()?;
        let steps = json!([{ "send": { "channel": "console", "text": "It came" } }, { "wait": "1h" }]);
        write_rules(state.path(), &open_path(json!({ "id": "waits", "match": { "path": "in" }, "steps": steps })))?;
        let gateway = Server::gateway(state.path())?;
        (0..flows).try_for_each(|_| post(gateway.port, "content-type: application/json", b"{}"))?;
        wait_until(|| Ok(count(state.path(), "flows WHERE state = 'waiting'")? == f64::from(flows)))?;
        let token = std::fs::read_to_string(state.path().join("rules-data/admin.token"))?;
        let time = |path| {
            timed(|| {
                ensure!(
                    get(gateway.port, &format!("/api/{path}"), token.trim())?.contains(" 200 "),
                    "{path} was refused"
                );
                Ok(())
            })
        };
        times.push(paths.into_iter().map(time).collect::<Result<Vec<_>>>()?);
    }
    paths.iter().enumerate().try_for_each(|(at, path)| {
        report(&format!("/api/{path} among waiting flows"), 2000, |flows| Ok(times[usize::from(flows > 2000)][at]))
    })
}

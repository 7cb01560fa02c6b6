//! The listening half of the stand-in for `gog gmail watch serve`, on the mock's port.

use std::fs;
use std::path::Path;

use base64::Engine;
use nix::sys::signal::kill;
use nix::unistd::Pid;

use crate::support::*;

/// Gives the port that gog must be told to take.
pub fn listen(gateway: &Gateway) -> u16 {
    let folder = gateway.path("outside");
    let answer = move |push: &Call| Answer::json(tokio::task::block_in_place(|| take_push(&folder, push)), json!({}));
    gateway.mock.sink.answer_with(answer);
    url::Url::parse(&gateway.mock.url).unwrap().port().unwrap()
}

/// As gog does, it ignores a push that is not ahead of its cursor, and moves that only if the hook takes the mail.
fn take_push(folder: &Path, push: &Call) -> u16 {
    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap_or_default();
    let arguments = until_some("gog to serve", || {
        let pid = read("watchers").lines().last()?.parse().ok()?;
        kill(Pid::from_raw(pid), None).ok().map(|()| read(&format!("serving-{pid}")))
    });
    let flag = |name| arguments.split_whitespace().skip_while(|word| *word != name).nth(1).unwrap();
    if push.target != flag("--path") {
        return 404;
    }
    if push.header("x-gog-token") != flag("--token") {
        return 401;
    }
    let data = base64::engine::general_purpose::STANDARD.decode(push.json["message"]["data"].as_str().unwrap());
    let data: Value = serde_json::from_slice(&data.unwrap()).unwrap();
    let pushed: usize = data["historyId"].as_str().unwrap().parse().unwrap();
    let cursor: usize = read("cursor").trim().parse().unwrap();
    let mails: Vec<_> = read("mailbox").lines().skip(cursor).map(|id| mail(id, &format!("Body of {id}"))).collect();
    if pushed <= cursor || mails.is_empty() {
        return 202;
    }
    let url = url::Url::parse(flag("--hook-url")).unwrap();
    let batch = Request::post(url.path(), json!({ "source": "gmail", "messages": mails })).bearer(flag("--hook-token"));
    if folder.join("rate-limited").exists() {
        return 503;
    }
    if !exchange(url.port().unwrap(), &batch).is_ok_and(|answer| answer.status < 300) {
        return 500;
    }
    fs::write(folder.join("cursor"), (cursor + mails.len()).to_string()).unwrap();
    200
}

//! Where messages go, and how batches and long files are passed on.

use super::{Advice, list};
use crate::config::Snapshot;
use crate::effect::chats::owners_chats;

const LONG_FILE_BYTES: u64 = 20_000;

pub fn advice(snapshot: &Snapshot) -> Vec<Advice> {
    let (rules, mut advice) = (snapshot.rules.rules(), Vec::new());
    for rule in rules.iter().filter(|rule| rule.acts_for_each_of_batch()) {
        advice.push(Advice {
            message: format!("the rule `{}` takes its `js` or `emit` once for each event of a batch", rule.id),
            fix: Some(
                "if only the latest matters, set `batch.keep: latest`; `keep: all` says that this is meant".into(),
            ),
        });
    }
    let files = snapshot.agents.all.values().flat_map(|agent| agent.workspace.read_dir()).flatten().flatten();
    let is_long = |file: &std::fs::DirEntry| file.metadata().is_ok_and(|it| it.len() > LONG_FILE_BYTES);
    let long: Vec<_> = files.filter(is_long).filter_map(|file| file.file_name().into_string().ok()).collect();
    let long: Vec<_> = long.iter().map(String::as_str).filter(|name| name.ends_with(".md")).collect();
    let gmail: Vec<_> = rules.iter().filter(|rule| rule.span.file.name == "preset:gmail.yaml").collect();
    let notes = [
        owners_chats(snapshot).next().map(|chat| {
            let to = chat.to.map(|to| format!(" {to}")).unwrap_or_default();
            format!("until you write in a chat, `last` is {}{to}", chat.channel)
        }),
        gmail.iter().find_map(|rule| rule.storm.limit).map(|limit| format!("mail waits when it is over {limit}")),
        (!long.is_empty()).then(|| format!("a turn that is given {} reads as much as fits the model", list(long))),
    ];
    advice.extend(notes.into_iter().flatten().map(|message| Advice { message, fix: None }));
    advice
}

//! Makes a diff or some logs fit, by leaving out what tells least. The first line then says what is missing.

use bytesize::ByteSize;

use crate::lang::value::{count, truncate};
use crate::pattern;

/// Starts that line. No diff and no title of a log does.
pub const NOTE: &str = "[cut: ";
/// Less of a file or a log than this is of no use.
pub const MIN_SHARE: usize = 1000;
/// For the note, and for the mark in each part.
const NOTE_BYTES: usize = 800;
const MARK_BYTES: usize = 50;
/// How much of a log is at hand before its end or its error.
const LOG_BYTES: usize = 1 << 20;

/// The end of one job's log.
pub struct Log {
    title: String,
    text: String,
    is_cut: bool,
}

impl Log {
    /// Keeps only what could be shown in `room`, since it is held while the other logs arrive.
    fn new(title: &str, text: &str, is_cut: bool, room: usize) -> Self {
        let noise = pattern!(r"(?m)^\u{feff}?\d{4}-\d\d-\d\dT[\d:.]+Z ?|\x1b\[[\d;]*[A-Za-z]|\r");
        let text = noise.replace_all(text, "");
        let is_cut = is_cut || text.len() > room;
        let kept = if is_cut { up_to_error(&text, room) } else { &text };
        Self { title: truncate(title, 200).into_owned(), text: kept.into(), is_cut }
    }
}

/// A log of any size as it arrives. It keeps the end, and the lines before an error that lies further up.
pub struct LogReader {
    title: String,
    room: usize,
    end: Vec<u8>,
    /// How much of `end` was there when its start was last dropped.
    known: usize,
    at_error: Option<Log>,
}

impl LogReader {
    pub fn new(title: String, room: usize) -> Self {
        Self { title, room, end: Vec::new(), known: 0, at_error: None }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.end.extend_from_slice(chunk);
        if self.end.len() >= 2 * LOG_BYTES {
            if self.has_new_error() {
                self.at_error = Some(self.read(true));
            }
            self.end.drain(..self.end.len() - LOG_BYTES);
            self.known = LOG_BYTES;
        }
    }

    pub fn finish(mut self) -> Log {
        self.at_error.take().filter(|_| !self.has_new_error()).unwrap_or_else(|| self.read(self.known > 0))
    }

    /// One near the old end counts again, since its line may not have been whole.
    fn has_new_error(&self) -> bool {
        pattern!(bytes r"##\[error\]").is_match(&self.end[self.known.saturating_sub(self.room / 2)..])
    }

    fn read(&self, is_cut: bool) -> Log {
        Log::new(&self.title, &String::from_utf8_lossy(&self.end), is_cut, self.room)
    }
}

/// The largest size to which each part may be cut, so that all fit and the small ones stay whole.
fn share(mut sizes: Vec<usize>, mut room: usize) -> usize {
    sizes.sort_unstable();
    for (position, size) in sizes.iter().enumerate() {
        let even = room / (sizes.len() - position);
        if *size > even {
            return even;
        }
        room -= size;
    }
    usize::MAX
}

fn name_of(file: &str) -> &str {
    let head = file.lines().next().unwrap_or_default();
    head.rsplit_once(" b/").map_or(head, |(_, name)| name)
}

/// Whether a program wrote the file, or it is deleted.
fn tells_little(file: &str) -> bool {
    let generated = pattern!(
        r"(?x) (?:^|/)(?:vendor|node_modules|dist|__snapshots__)/ | [.-]lock(?:\.json|\.yaml|b)?$ | (?:^|/)go\.sum$
        | \.(?:min\.js|min\.css|map|snap|svg|pb\.go)$"
    );
    generated.is_match(name_of(file)) || file.lines().nth(1).is_some_and(|line| line.starts_with("deleted file"))
}

fn listed(what: &str, files: &[&str]) -> String {
    let names = Vec::from_iter(files.iter().take(4).map(|file| truncate(name_of(file), 60))).join(", ");
    // The note may be passed on as Markdown, where a name must make no link.
    let names = names.replace('[', "(").replace(']', ")");
    match files.len() {
        0 => String::new(),
        1..=4 => format!(" {what}: {names}."),
        many => format!(" {what}: {names} and {} more.", many - 4),
    }
}

/// `is_whole` is false for one that was pieced together because GitHub would not give it.
pub fn diff(diff: &str, room: usize, is_whole: bool) -> String {
    if is_whole && diff.len() <= room {
        return diff.to_owned();
    }
    let starts = Vec::from_iter(
        [0].into_iter().chain(diff.match_indices("\ndiff --git ").map(|(at, _)| at + 1)).chain([diff.len()]),
    );
    let files = starts.windows(2).map(|ends| &diff[ends[0]..ends[1]]);
    let (mut left_out, mut kept): (Vec<_>, Vec<_>) =
        files.partition(|file| file.len() > MIN_SHARE && tells_little(file));
    if kept.is_empty() {
        std::mem::swap(&mut kept, &mut left_out);
    }
    let (room, mut used) = (room.saturating_sub(NOTE_BYTES), 0);
    let fitting = kept.iter().take_while(|file| {
        used += file.len().min(MIN_SHARE);
        used <= room
    });
    left_out.splice(..0, kept.split_off(fitting.count().max(1)));
    let (most, mut shown, mut shortened) =
        (share(kept.iter().map(|file| file.len()).collect(), room), String::new(), Vec::new());
    for file in &kept {
        if file.len() <= most {
            shown += file;
            continue;
        }
        let start = &file[..file.floor_char_boundary(most.saturating_sub(MARK_BYTES))];
        let end = start.rfind('\n').filter(|end| *end > start.len() / 2).unwrap_or(start.len());
        shown +=
            &format!("{}\n[… {} of this file]\n", &file[..end], count(file[end..].trim().lines().count(), "more line"));
        shortened.push(*file);
    }
    let size = if is_whole {
        format!("has {}", ByteSize(diff.len() as u64))
    } else {
        "is too large for GitHub to give whole".into()
    };
    let (shortened, left_out) = (listed("Shown in part", &shortened), listed("Left out", &left_out));
    format!("{NOTE}The diff {size}, and not all of it is shown.{shortened}{left_out}]\n{shown}")
}

/// `failed` is how many jobs have failed.
pub fn logs(logs: &[Log], failed: usize, room: usize) -> String {
    if logs.is_empty() {
        return "No job of this run has failed. The run may not have been able to start.".into();
    }
    let around: usize = logs.iter().map(|log| log.title.len() + MARK_BYTES).sum();
    let most = share(logs.iter().map(|log| log.text.len()).collect(), room.saturating_sub(NOTE_BYTES / 4 + around));
    let (mut shown, mut shortened) = (String::new(), 0);
    for Log { title, text, is_cut } in logs {
        let is_cut = *is_cut || text.len() > most;
        let (mark, text) = if is_cut { ("[… earlier lines]\n", up_to_error(text, most)) } else { ("", &**text) };
        shown += &format!("== {title}\n{mark}{}\n\n", text.trim_end());
        shortened += usize::from(is_cut);
    }
    let notes = [
        (shortened > 0).then(|| format!("Only part of {} is shown.", count(shortened, "log"))),
        (failed > logs.len()).then(|| format!("Of {failed} failed jobs, only the first {} are shown.", logs.len())),
    ];
    let note = Vec::from_iter(notes.into_iter().flatten()).join(" ");
    if note.is_empty() { shown.trim_end().into() } else { format!("{NOTE}{note}]\n{}", shown.trim_end()) }
}

/// The lines before the log's last error. What follows that is the runner tidying up. Of an error too
/// long to show, the start tells most.
fn up_to_error(log: &str, most: usize) -> &str {
    let end = log.rfind("##[error]").map_or(log.len(), |error| {
        let length = log[error..].find('\n').unwrap_or(log.len() - error);
        log.floor_char_boundary(error + length.min(most / 2))
    });
    let tail = &log[log.ceil_char_boundary(end.saturating_sub(most))..end];
    tail.split_once('\n').filter(|(first, _)| tail.len() < end && first.len() < most / 2).map_or(tail, |(_, rest)| rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(name: &str, lines: usize) -> String {
        format!("diff --git a/{name} b/{name}\n@@ -1 +1 @@\n{}", format!("+é line of {name}\n").repeat(lines))
    }

    #[test]
    fn a_diff_loses_generated_files_first_and_then_the_ends_of_large_ones() {
        let whole = [file("Cargo.lock", 900), file("big.rs", 900), file("small.rs", 5)].concat();
        assert_eq!(diff(&whole, whole.len(), true), whole);
        let cut = diff(&whole, 4000, true);
        assert!(cut.lines().next().unwrap().ends_with("Shown in part: big.rs. Left out: Cargo.lock.]"), "{cut}");
        assert!(cut.ends_with(&format!("more lines of this file]\n{}", file("small.rs", 5))));
    }

    #[test]
    fn what_is_cut_keeps_within_its_room() {
        let many = String::from_iter((0..500).map(|n| file(&format!("{}{n}.rs", "dir/".repeat(30)), n)));
        let one_line = format!("diff --git a/a b/a\n+{}", "é".repeat(50_000));
        for room in [2048, 5000, 60_000] {
            let log = |text| Log::new(&"t".repeat(500), text, false, room);
            for cut in
                [diff(&many, room, true), diff(&one_line, room, false), logs(&[log(&many), log(&one_line)], 9, room)]
            {
                assert!(cut.starts_with(NOTE) && (room / 3..=room).contains(&cut.len()), "{} in {room}", cut.len());
            }
        }
    }

    #[test]
    fn a_log_is_cut_to_the_lines_before_its_error() {
        let line = |text: &str| format!("2026-01-05T09:00:00.1234567Z \x1b[31m{text}\x1b[0m\r\n");
        let text =
            [line("ok").repeat(5000), line("boom"), line("##[error]Exit code 1."), line("Cleaning up").repeat(500)]
                .concat();
        let cut = logs(&[Log::new("Job", &text, false, 2048)], 1, 2048);
        assert!(cut.starts_with("[cut: Only part of 1 log is shown.]\n== Job\n[… earlier lines]\nok\n"), "{cut}");
        assert!(cut.ends_with("ok\nboom\n##[error]Exit code 1."));
    }

    #[test]
    fn the_last_error_is_shown_however_long_it_is_and_however_much_follows() {
        for (filler, length) in [(0, 9), (LOG_BYTES, 9), (2 * LOG_BYTES - 30, 9), (5 * LOG_BYTES, 9), (100, 300_000)] {
            let (lines, long) = ("tidy\n".repeat(filler / 5), "!".repeat(length));
            let log = format!("##[error]first\n{lines}boom\n##[error]Exit{long}\n{lines}");
            let mut reader = LogReader::new("Job".into(), 2048);
            log.as_bytes().chunks(16_000).for_each(|chunk| reader.push(chunk));
            let shown = logs(&[reader.finish()], 1, 2048);
            assert!(shown.contains("boom\n##[error]Exit!!!!!!!!!"), "{filler}: {shown}");
            assert_eq!(shown.starts_with(NOTE), filler > 0);
        }
    }

    #[test]
    fn a_log_holds_no_more_than_could_be_shown() {
        assert!(Log::new("Job", &"line\n".repeat(400_000), false, 2048).text.capacity() <= 2048);
    }
}

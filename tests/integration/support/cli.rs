//! The commands other than `gateway`, run in a [`Gateway`]'s home, whether it is running or not.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::process::{Child, Command, Stdio};

use serde::Deserialize;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{Gateway, until, until_some};

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Both streams.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        let Ok(json) = serde_json::from_str(&self.stdout) else { panic!("the output is not JSON:\n{}", self.text()) };
        json
    }

    #[track_caller]
    pub fn assert_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.text());
        self
    }

    /// Any exit code but success and a panic's.
    #[track_caller]
    pub fn assert_failure(self) -> Self {
        assert!(!matches!(self.code, None | Some(0 | 101)), "it ended with {:?}:\n{}", self.code, self.text());
        self
    }
}

#[derive(Debug, Deserialize)]
pub struct Job {
    pub id: String,
    pub rule: String,
    pub action: String,
    pub state: String,
    pub attempts: u32,
    error: Option<String>,
}

impl Job {
    pub fn error(&self) -> &str {
        self.error.as_deref().unwrap_or_default()
    }
}

/// A command that goes on while the test does. It is killed when dropped.
pub struct Running {
    process: Child,
    output: NamedTempFile,
}

impl Running {
    fn start(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let append = || File::options().append(true).open(output.path()).unwrap();
        Self { process: command.stdin(Stdio::piped()).stdout(append()).stderr(append()).spawn().unwrap(), output }
    }

    /// Both streams, so far.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path()).unwrap()).into_owned()
    }

    pub fn type_line(&mut self, line: &str) {
        writeln!(self.process.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// A terminal's Enter is a carriage return.
    pub fn enter(&mut self, line: &str) {
        write!(self.process.stdin.as_mut().unwrap(), "{line}\r").unwrap();
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        until(&format!("the command to print {text:?}"), || self.text().contains(text));
    }

    /// Ends its input, and waits for it to exit.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        drop(self.process.stdin.take());
        let status = until_some("the command to exit", || self.process.try_wait().unwrap());
        Output { code: status.code(), stdout: self.text(), stderr: String::new() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        if std::thread::panicking() {
            eprintln!("--- the command's output\n{}", self.text());
        }
    }
}

impl Gateway {
    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::start(self.openclaw().args(args))
    }

    /// `openclaw chat` on a pseudo-terminal, once it shows its prompt.
    #[track_caller]
    pub fn open_terminal_chat(&self) -> Running {
        let mut script = self.command("script");
        script.env("TERM", "xterm").env("OPENCLAW", self.openclaw().get_program());
        let chat = Running::start(script.args(["-qefc", "stty rows 24 cols 80; exec \"$OPENCLAW\" chat", "/dev/null"]));
        chat.wait_for("> ");
        chat
    }

    pub fn cli(&self, args: &[&str]) -> Output {
        self.cli_with_input(args, "")
    }

    pub fn cli_with_input(&self, args: &[&str], input: &str) -> Output {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_bytes()).unwrap();
        stdin.rewind().unwrap();
        let output = self.openclaw().args(args).stdin(stdin).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Without the built-in notices, which come whenever a test with a failure takes long enough.
    #[track_caller]
    pub fn jobs(&self) -> Vec<Job> {
        self.all_jobs().into_iter().filter(|job| job.rule != "built-in:notices/owner").collect()
    }

    #[track_caller]
    fn all_jobs(&self) -> Vec<Job> {
        let listed = self.cli(&["jobs", "list", "--json"]).assert_code(0);
        serde_json::from_value(listed.json()).unwrap()
    }

    #[track_caller]
    pub fn jobs_in(&self, state: &str) -> Vec<Job> {
        self.jobs().into_iter().filter(|job| job.state == state).collect()
    }

    /// A job in this state, once there is one.
    #[track_caller]
    pub fn wait_for_job(&self, state: &str) -> Job {
        until_some(&format!("a job that is {state}"), || self.jobs_in(state).pop())
    }

    /// Waits until no job is queued or running, after which nothing more happens unasked.
    #[track_caller]
    pub fn settle(&self) {
        until("all jobs to end", || {
            self.all_jobs().iter().all(|job| !matches!(job.state.as_str(), "queued" | "running"))
        });
    }
}

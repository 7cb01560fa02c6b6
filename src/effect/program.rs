//! The one way to run a program: in a process group of its own, with a timeout and bounded output.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::capture::Capture;
use crate::budget::Reserved;
use crate::event::action::{Keep, MAX_RESULT_BYTES};

/// A child that the program left running may hold its pipes open for good.
const PIPE_GRACE: Duration = Duration::from_millis(500);

/// A program that has ended, with what it printed.
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// Whether `stdout` is not all of it.
    pub is_cut: bool,
    /// The part of the budget that a large `stdout` has.
    pub room: Option<Reserved>,
}

/// Why a program did not come to its end.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("it was stopped after {}", humantime::format_duration(*.0))]
    TimedOut(Duration),
    #[error("it ran, but its output cannot be put on the disk: {0}")]
    Disk(io::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// At the timeout, or when the future is dropped, the program and all that it started are killed.
pub async fn run(command: Command, stdin: Option<String>, timeout: Duration) -> Result<Finished, RunError> {
    run_keeping(command, stdin, timeout, None).await
}

pub async fn run_keeping(
    command: Command,
    stdin: Option<String>,
    timeout: Duration,
    keep: Option<Keep>,
) -> Result<Finished, RunError> {
    let name = command.as_std().get_program().to_string_lossy().into_owned();
    let (mut stdout, mut stderr) = (Capture::new(keep), Capture::new(keep.map(|keep| keep.at_most(MAX_RESULT_BYTES))));
    let running = tokio::time::timeout(timeout, run_to_end(command, stdin, &mut stdout, &mut stderr));
    let status = running.await.map_err(|_| RunError::TimedOut(timeout))??;
    let (is_cut, room) = (stdout.is_cut(), stdout.room(&name).await);
    let text = |kept: Capture| kept.into_text().map_err(RunError::Disk);
    Ok(Finished { status, stdout: text(stdout)?, stderr: text(stderr)?, is_cut, room })
}

async fn run_to_end(
    mut command: Command,
    stdin: Option<String>,
    stdout: &mut Capture,
    stderr: &mut Capture,
) -> io::Result<ExitStatus> {
    let input = if stdin.is_some() { Stdio::piped() } else { Stdio::null() };
    let mut child = command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn()?;
    let mut group = Group(child.id());
    let (input, out, err) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let feed = async {
        if let (Some(mut pipe), Some(text)) = (input, stdin) {
            // A program is free not to read it.
            let _ = pipe.write_all(text.as_bytes()).await;
        }
    };
    let status = {
        let mut pipes = std::pin::pin!(async { tokio::join!(feed, drain(out, stdout), drain(err, stderr)) });
        tokio::select! {
            _ = &mut pipes => child.wait().await?,
            status = child.wait() => {
                let _ = tokio::time::timeout(PIPE_GRACE, pipes).await;
                status?
            }
        }
    };
    group.0 = None;
    Ok(status)
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Capture) {
    let (Some(mut pipe), mut chunk) = (pipe, vec![0; 16 << 10]) else { return };
    while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
        kept.push(&chunk[..length]);
    }
}

struct Group(Option<u32>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = killpg(Pid::from_raw(leader as i32), Signal::SIGKILL);
        }
    }
}

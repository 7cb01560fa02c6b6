//! The `exec` action: a program and its arguments, with no shell in between.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::{JobContext, MAX_OUTPUT_BYTES, Performed, file};
use crate::event::action::Exec;
use crate::event::{JobError, Text};
use crate::lang::value::truncate;

/// A child that the program left running may hold its pipes open for good.
const PIPE_GRACE: Duration = Duration::from_millis(500);

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

pub async fn perform(ctx: JobContext<'_>, exec: &Exec) -> Performed {
    let Finished { status, stdout, stderr } = execute(ctx, exec).await?;
    if status.success() {
        return Ok(json!({ "output": stdout, "stderr": stderr }));
    }
    let (program, said) =
        (exec.command.first().cloned().unwrap_or_default(), if stderr.is_empty() { &stdout } else { &stderr });
    let why = format!("`{program}` ended with {status}: {}", truncate(said, 1000));
    let may_repeat = exec.repeatable || ctx.job.spec.pacing.attempts.is_some();
    Err(if may_repeat { JobError::retry(why) } else { JobError::Failed(why) })
}

/// Runs it to its end, whatever its exit code.
pub async fn execute(ctx: JobContext<'_>, exec: &Exec) -> Result<Finished, JobError> {
    let (env, paths) = (&ctx.snapshot.env, &ctx.snapshot.paths);
    // `${NAME}` in a script may mean a variable that the action itself sets.
    let fill = |text: &Text| {
        text.filled(|name| env.get(name).filter(|_| exec.env.iter().all(|(own, _)| own != name))).to_string()
    };
    let workspace = ctx.workspace(&exec.agent_id)?;
    std::fs::create_dir_all(workspace).map_err(|error| file::job_error(workspace, &error))?;
    let cwd = exec.cwd.as_ref().map_or(Ok(workspace.to_owned()), |cwd| file::locate(ctx, cwd, workspace))?;
    let [program, arguments @ ..] = exec.command.as_slice() else {
        return Err(JobError::Failed("`command` is empty".into()));
    };
    let path = fill(program);

    let mut command = Command::new(if path.contains('/') { paths.resolve(&path, &cwd) } else { path.into() });
    command
        .args(arguments.iter().map(fill))
        .current_dir(&cwd)
        .envs(env.all())
        .env("OPENCLAW_JOB_ID", ctx.job.id.to_string());
    command.envs(exec.env.iter().map(|(name, value)| (name, env.fill_in(value).to_string())));
    let timeout = Duration::from_millis(exec.timeout_ms);
    let finished = match tokio::time::timeout(timeout, run(command, exec.stdin.as_ref().map(fill))).await {
        Ok(Ok(finished)) => finished,
        Ok(Err(error)) => {
            let is_passing = matches!(
                error.kind(),
                io::ErrorKind::WouldBlock | io::ErrorKind::OutOfMemory | io::ErrorKind::ExecutableFileBusy
            );
            let why = format!("cannot run `{program}` in {}: {error}", cwd.display());
            return Err(if is_passing { JobError::retry(why) } else { JobError::Failed(why) });
        }
        Err(_) => {
            let why = format!("`{program}` was stopped after {}", humantime::format_duration(timeout));
            return Err(if exec.repeatable { JobError::retry(why) } else { JobError::Unknown(why) });
        }
    };

    let sent = || exec.command.iter().chain(&exec.stdin).chain(exec.env.iter().map(|(_, value)| value));
    let (stdout, stderr) =
        (ctx.scrub(finished.stdout.trim_end(), sent()), ctx.scrub(finished.stderr.trim_end(), sent()));
    Ok(Finished { stdout, stderr, ..finished })
}

/// Dropping the future kills the program and all that it started.
pub async fn run(mut command: Command, stdin: Option<String>) -> io::Result<Finished> {
    let input = if stdin.is_some() { Stdio::piped() } else { Stdio::null() };
    let mut child = command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn()?;
    let mut group = Group(child.id());
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let (input, out, err) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let feed = async {
        if let (Some(mut pipe), Some(text)) = (input, stdin) {
            // A program is free not to read it.
            let _ = pipe.write_all(text.as_bytes()).await;
        }
    };
    let status = {
        let mut pipes = std::pin::pin!(async { tokio::join!(feed, drain(out, &mut stdout), drain(err, &mut stderr)) });
        tokio::select! {
            _ = &mut pipes => child.wait().await?,
            status = child.wait() => {
                let _ = tokio::time::timeout(PIPE_GRACE, pipes).await;
                status?
            }
        }
    };
    group.0 = None;
    Ok(Finished {
        status,
        stdout: String::from_utf8_lossy(&stdout).into(),
        stderr: String::from_utf8_lossy(&stderr).into(),
    })
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    if let Some(mut pipe) = pipe {
        let _ = (&mut pipe).take(MAX_OUTPUT_BYTES as u64).read_to_end(kept).await;
        let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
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

//! The `exec` action: a program and its arguments, with no shell in between.

use std::io::ErrorKind::{ExecutableFileBusy, OutOfMemory, WouldBlock};
use std::time::Duration;

use serde_json::json;
use tokio::process::Command;

use super::program::{self, Finished, RunError};
use super::{JobContext, JobOutput, Performed, file};
use crate::event::action::Exec;
use crate::event::{JobError, Text, Trust};
use crate::lang::value::truncate;

pub async fn perform(ctx: JobContext<'_>, exec: &Exec) -> Performed {
    let Finished { status, stdout, stderr, is_cut, room } = execute(ctx, exec).await?;
    if status.success() {
        let mut result = super::capture::result(stdout.into(), is_cut, exec.keep);
        result["stderr"] = json!(stderr);
        return Ok(JobOutput { room, ..JobOutput::new(result, Trust::External) });
    }
    let program = exec.command.first().cloned().unwrap_or_default();
    let said = if stderr.is_empty() { &stdout } else { &stderr };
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
    command.args(arguments.iter().map(fill)).current_dir(&cwd).envs(env.all());
    for name in ctx.snapshot.withheld_variables() {
        command.env_remove(name);
    }
    command.env("OPENCLAW_JOB_ID", ctx.job.id.to_string());
    command.env(crate::js::CAUSE_VARIABLE, ctx.snapshot.cause(ctx.job.spec.lineage.clone()));
    command.envs(exec.env.iter().map(|(name, value)| (name, env.fill_in(value).to_string())));
    let timeout = Duration::from_millis(exec.timeout_ms);
    let finished = match program::run_keeping(command, exec.stdin.as_ref().map(fill), timeout, exec.keep).await {
        Ok(finished) => finished,
        Err(RunError::Io(error)) => {
            let is_transient = matches!(error.kind(), WouldBlock | OutOfMemory | ExecutableFileBusy);
            let why = format!("cannot run `{program}` in {}: {error}", cwd.display());
            return Err(if is_transient { JobError::retry(why) } else { JobError::Failed(why) });
        }
        Err(RunError::Disk(error)) => {
            return Err(JobError::Unknown(format!(
                "`{program}` ran, but its output cannot be put on the disk: {error}"
            )));
        }
        Err(RunError::TimedOut(_)) => {
            let why = format!("`{program}` was stopped after {}", humantime::format_duration(timeout));
            return Err(if exec.repeatable { JobError::retry(why) } else { JobError::Unknown(why) });
        }
    };

    let sent = || exec.command.iter().chain(&exec.stdin).chain(exec.env.iter().map(|(_, value)| value));
    let stdout = ctx.scrub(finished.stdout.trim_end(), sent());
    let stderr = ctx.scrub(finished.stderr.trim_end(), sent());
    Ok(Finished { stdout, stderr, ..finished })
}

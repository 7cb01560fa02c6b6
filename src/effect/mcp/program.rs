//! A server that is a program. It ends with its session, and with the gateway however that ends.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::effect::capture::Capture;
use crate::event::action::Keep;

/// Leads the program's process group, and ends all of it once its own input closes, as it does after a SIGKILL too.
const WATCHDOG: &str = "trap '' TERM; read -r _; kill -TERM 0; sleep 1; kill -KILL 0";
const STDERR_TAIL_BYTES: usize = 600;
/// For what a program prints as it dies.
const STDERR_TAIL_WAIT: Duration = Duration::from_millis(100);

/// A running program.
pub struct Program {
    _watchdog: Child,
    errors: Arc<Mutex<Capture>>,
}

impl Program {
    /// Gives it with its output and its input.
    pub fn start(
        command: &str,
        args: &[String],
        env: &[(String, String)],
        cwd: &Path,
    ) -> io::Result<(Self, ChildStdout, ChildStdin)> {
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG]).env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let watchdog = watchdog.process_group(0).spawn()?;
        let mut program = Command::new(command);
        program
            .args(args)
            .env_clear()
            .envs(env.iter().cloned())
            .process_group(watchdog.id().unwrap_or_default() as i32);
        let mut child =
            program.current_dir(cwd).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (Some(input), Some(output), Some(mut stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("it has no pipes"));
        };
        let errors = Arc::new(Mutex::new(Capture::new(Some(Keep::Last(STDERR_TAIL_BYTES)))));
        let kept = errors.clone();
        tokio::spawn(async move {
            let mut chunk = vec![0; 16 << 10];
            while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
                kept.lock().push(&chunk[..length]);
            }
            child.wait().await
        });
        Ok((Self { _watchdog: watchdog, errors }, output, input))
    }

    /// The end of its standard error, to follow a reason.
    pub async fn stderr_tail(&self) -> String {
        tokio::time::sleep(STDERR_TAIL_WAIT).await;
        let said = std::mem::replace(&mut *self.errors.lock(), Capture::new(Some(Keep::Last(0)))).into_text();
        let said = said.unwrap_or_default();
        if said.trim().is_empty() { String::new() } else { format!("; it printed: {}", said.trim()) }
    }
}

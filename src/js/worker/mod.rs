//! The child process. One thread runs the script, one reads requests and one watches the first.

mod anchored;
mod builtins;
pub mod compile;
mod event_loop;
mod jobs;
pub mod json;
mod loader;
mod long_strings;
mod mailbox;
mod ops;
mod quirks;
mod state;
mod watchdog;

use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::thread;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use self::mailbox::{Event, Mailbox};
use self::watchdog::ThreadStatus;
use super::protocol::{Request, Setup, read_line};

/// Boa recurses natively through callbacks, parsing and `JSON.stringify`. Only the pages it touches are paid for.
const SCRIPT_STACK_BYTES: usize = 64 * 1024 * 1024;

/// What the worker's threads share.
struct Process {
    setup: Setup,
    mailbox: Mailbox,
    status: ThreadStatus,
}

/// Serves the gateway on standard input and output until it closes them. Call it outside any async runtime.
pub fn worker_main() -> ExitCode {
    match serve() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("the JavaScript worker cannot start: {error}");
            ExitCode::FAILURE
        }
    }
}

fn serve() -> io::Result<()> {
    let (requests, reports) = take_standard_streams()?;
    let mut requests = BufReader::with_capacity(64 * 1024, requests);
    let setup = read_line(&mut requests)?;
    // A script that overflows the stack aborts the process, which is no reason to dump core.
    setrlimit(Resource::RLIMIT_CORE, 0, getrlimit(Resource::RLIMIT_CORE)?.1)?;

    let process: &Process =
        Box::leak(Box::new(Process { setup, mailbox: Mailbox::new(reports), status: ThreadStatus::default() }));
    let watchdog = thread::Builder::new().name("watchdog".into()).spawn(|| watchdog::watch(process))?;
    thread::Builder::new().name("script".into()).stack_size(SCRIPT_STACK_BYTES).spawn(move || {
        let run = std::panic::AssertUnwindSafe(|| event_loop::run(process, watchdog.thread()));
        if let Ok(Err(error)) = std::panic::catch_unwind(run) {
            eprintln!("the JavaScript runtime failed: {error}");
        }
        std::process::exit(1);
    })?;

    // The pipe closes however the gateway ends, and returning ends the other threads even if they spin.
    while let Ok((id, request)) = Request::read(&mut requests) {
        process.mailbox.post(Event::Call(id, request));
    }
    Ok(())
}

/// Moves the protocol to descriptors that no script or command can reach, and points standard output at the log.
fn take_standard_streams() -> io::Result<(File, File)> {
    let requests = io::stdin().as_fd().try_clone_to_owned()?;
    let reports = io::stdout().as_fd().try_clone_to_owned()?;
    nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
    nix::unistd::dup2_stdout(io::stderr())?;
    Ok((requests.into(), reports.into()))
}

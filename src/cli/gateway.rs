use std::io::IsTerminal;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Args, Subcommand};
use tracing_subscriber::EnvFilter;

use super::RuleFiles;
use super::output::{count, print_error, say, tally};
use crate::app::App;
use crate::config::{self, Paths, Snapshot, first_run};
use crate::diag::{self, Severity};

/// sysexits.h's EX_CONFIG, which tells a service manager that a restart will not help.
const BAD_CONFIG: u8 = 78;

#[derive(Args)]
#[command(after_help = "Example: openclaw gateway --rules ./rules --port 18790")]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    rules: RuleFiles,
    /// In place of OPENCLAW_GATEWAY_PORT and gateway.port; 0 picks a free one
    #[arg(long, global = true)]
    port: Option<u16>,
    /// Also log each finished job
    #[arg(long, short, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run in the foreground (the default)
    Run,
}

pub fn run(
    Arguments { command: None | Some(Command::Run), rules, port, verbose }: Arguments,
    paths: Paths,
) -> anyhow::Result<ExitCode> {
    start_log(verbose);
    let origin = rules.origin(paths);
    let is_first_run =
        first_run::prepare(&origin).with_context(|| format!("cannot create {}", origin.paths.config.display()))?;
    if is_first_run {
        tracing::info!("created {} with a random hooks.token", origin.paths.config.display());
    }
    let snapshot = config::load(&origin);
    diag::print(snapshot.problems.all());
    if snapshot.problems.has(Severity::Error) {
        print_error(&anyhow::anyhow!("the gateway cannot start: {}", tally(&snapshot.problems)));
        return Ok(ExitCode::from(BAD_CONFIG));
    }
    if snapshot.routes.hook_token.is_none() && snapshot.routes.endpoints.is_empty() {
        tracing::warn!(
            "no webhook is served: set hooks.enabled and hooks.token, or declare an endpoint in a rule file"
        );
    }
    let rules = count(snapshot.rules.rules().len(), "rule");
    let (base, greeting) = (snapshot.routes.base.clone(), greeting_token(&snapshot, is_first_run));

    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let app = App::start(origin, snapshot, port).await?;
        let address = app.address()?;
        tracing::info!("{rules} loaded; listening on http://{address}");
        if let Some(token) = greeting {
            let address = if address.ip().is_unspecified() {
                SocketAddr::from((Ipv4Addr::LOCALHOST, address.port()))
            } else {
                address
            };
            let curl = format!(
                "curl http://{address}/{base}/hello -H \"Authorization: Bearer {token}\" -d '{{\"name\":\"world\"}}'"
            );
            // The gateway serves whether or not anyone reads its output.
            let _ = say!("Try it from another terminal:\n\n  {curl}\n");
        }
        app.run().await
    });
    runtime.shutdown_background();
    outcome.map(|()| ExitCode::SUCCESS)
}

fn start_log(verbose: bool) {
    let usual = if verbose { "openclaw=debug" } else { "openclaw=info" };
    let has_colour =
        std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_env("OPENCLAW_LOG").unwrap_or_else(|_| usual.into()))
        .with_writer(std::io::stderr)
        .with_ansi(has_colour)
        .with_target(false)
        // Reporting a full disk on that same disk would panic.
        .log_internal_errors(false)
        .init();
}

/// How the line that tries the starter rule gives the token: as it is only when it has just been made.
fn greeting_token(snapshot: &Snapshot, is_first_run: bool) -> Option<String> {
    let has_starter = snapshot.rules.names_path("hello") && !snapshot.routes.endpoints.contains_key("hello");
    let token = snapshot.routes.hook_token.as_ref().filter(|_| has_starter)?;
    if is_first_run {
        return Some(token.expose().to_owned());
    }
    let quoted = |path: &std::path::Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
    let (program, paths) = (std::env::current_exe().ok()?, &snapshot.paths);
    let moved = if paths.config.starts_with(&paths.state) {
        String::new()
    } else {
        format!("OPENCLAW_CONFIG_PATH={} ", quoted(&paths.config))
    };
    Some(format!("$({moved}OPENCLAW_STATE_DIR={} {} config token)", quoted(&paths.state), quoted(&program)))
}

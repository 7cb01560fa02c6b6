//! `openclaw webhooks`

mod gmail_setup;
mod send;

use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Args, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

use crate::config::gmail::Gmail;
use crate::config::{self, Origin, Snapshot};
use crate::source::gmail::Watch;

/// A subcommand of `webhooks`.
#[derive(Subcommand)]
pub enum Command {
    /// Sign a payload as the endpoint's provider would, and post it to the running gateway
    Send(send::Arguments),
    /// Bring Gmail in through gog and Google Pub/Sub
    #[command(subcommand)]
    #[command(after_help = "Example: openclaw webhooks gmail setup --account me@example.com")]
    Gmail(Box<GmailCommand>),
}

/// A subcommand of `webhooks gmail`.
#[derive(Subcommand)]
pub enum GmailCommand {
    /// Make the topic, the subscription and the watch, and write them into the config
    Setup(gmail_setup::Arguments),
    /// Run the watcher in the foreground, where the gateway does not
    #[command(after_help = "Example: openclaw webhooks gmail run")]
    Run(WatchFlags),
}

/// The flags that `setup` and `run` share.
#[derive(Args)]
pub struct WatchFlags {
    #[command(flatten)]
    settings: Gmail,
    /// What gog shows to the gateway [default: one for its path alone]; `setup` saves it as hooks.token
    #[arg(long, value_name = "TOKEN")]
    hook_token: Option<String>,
}

pub async fn run(command: Command, origin: &Origin) -> anyhow::Result<ExitCode> {
    let snapshot = config::load(origin);
    super::fail_on(snapshot.rule_errors())?;
    match command {
        Command::Send(arguments) => return send::run(&snapshot, arguments).await,
        Command::Gmail(command) => match *command {
            GmailCommand::Setup(arguments) => gmail_setup::run(&snapshot, arguments).await?,
            GmailCommand::Run(flags) => watch(&snapshot, flags).await?,
        },
    }
    Ok(ExitCode::SUCCESS)
}

fn gateway_address(snapshot: &Snapshot) -> SocketAddr {
    let host = Some(snapshot.gateway.host).filter(|host| !host.is_unspecified()).unwrap_or(Ipv4Addr::LOCALHOST.into());
    super::client::local_address(&snapshot.paths).unwrap_or(SocketAddr::new(host, snapshot.gateway.port))
}

async fn watch(snapshot: &Snapshot, WatchFlags { settings, hook_token }: WatchFlags) -> anyhow::Result<()> {
    let settings = settings.or(snapshot.gmail.clone());
    let token = hook_token.or_else(|| Watch::hook_token(snapshot, &settings));
    let token = token.context("give --hook-token, or set hooks.enabled and hooks.token")?;
    let watch = Watch::new(snapshot, settings, token, gateway_address(snapshot)).map_err(anyhow::Error::msg)?;
    watch.programs.find("gog").map_err(anyhow::Error::msg)?;
    crate::log::hide(snapshot.secrets());
    crate::log::start(None, false);
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        () = watch.keep(None) => {}
        _ = terminate.recv() => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    Ok(())
}

//! `openclaw hooks`

mod claude_code;
mod report;
mod trial;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::Value;

use super::client::call_if_running;
use super::output::{items, say};
use super::switch;
use crate::config::{self, Origin, Snapshot, first_run};
use crate::diag::did_you_mean;
use crate::js::Io;
use crate::server::admin::inventory;

const TEMPLATE: [(&str, &str); 3] = [
    ("HOOK.md", include_str!("../../../hooks/template/HOOK.md")),
    ("handler.ts", include_str!("../../../hooks/template/handler.ts")),
    ("openclaw.d.ts", include_str!("../../../hooks/openclaw.d.ts")),
];

/// The arguments of `hooks`.
#[derive(Args)]
#[command(after_help = "Example: openclaw hooks enable command-logger")]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// Whose workspace to look in
    #[arg(long, global = true, value_name = "ID")]
    agent: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// List only the hooks that could load
    #[arg(long, global = true)]
    eligible: bool,
    /// List what each is missing too
    #[arg(long, short, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// List the hooks, and say of each whether it is blocked, not selected, broken or running (the default)
    #[command(after_help = "Example: openclaw hooks list --verbose")]
    List,
    /// Show all about one hook
    #[command(after_help = "Example: openclaw hooks info session-memory")]
    Info { name: String },
    /// Count the hooks that are ready, and say why the others are not
    #[command(after_help = "Example: openclaw hooks check --json")]
    Check,
    /// Select a hook in the local config
    #[command(after_help = "Example: openclaw hooks enable command-logger")]
    Enable { name: String },
    /// Switch a hook off in the local config
    #[command(after_help = "Example: openclaw hooks disable command-logger")]
    Disable { name: String },
    /// Run one hook on a made-up event, changing nothing
    #[command(after_help = "Example: openclaw hooks test my-hook --event command:new")]
    Test {
        name: String,
        /// Default: the first that it listens for
        #[arg(long)]
        event: Option<String>,
        /// JSON laid over the made-up context; - reads standard input
        #[arg(long, value_name = "FILE")]
        payload: Option<PathBuf>,
        /// Let the handler write files, run commands and use the network
        #[arg(long)]
        allow_io: bool,
    },
    /// Start a hook in the state directory's hooks/
    #[command(after_help = "Example: openclaw hooks new greeter")]
    New { name: String },
    /// Copy a hook or a pack of them into hooks/, switched off
    #[command(after_help = "Example: openclaw hooks install ./my-hooks.zip")]
    Install(super::install::Arguments),
    /// Answer a Claude Code hook from standard input, with the same rules
    ClaudeCode(claude_code::Arguments),
}

pub async fn run(
    Arguments { command, agent, json, eligible, verbose }: Arguments,
    origin: Origin,
) -> anyhow::Result<ExitCode> {
    if let Some(Command::ClaudeCode(arguments)) = command {
        return claude_code::run(arguments, origin.paths).await;
    }
    let snapshot = config::load(&origin);
    let agent = agent.as_deref();
    let on_disk =
        |snapshot: &Snapshot| inventory::hooks(snapshot, None, &Default::default(), agent).map_err(anyhow::Error::msg);
    let switch_hook = async |name: &str, is_on| {
        let mut all = on_disk(&snapshot)?;
        // A plugin's hooks are known only once it has run.
        if find(&all, name).is_err() {
            all = on_disk(&config::activate(&origin, Io::Refused, None).await)?;
        }
        let folder = snapshot.paths.hooks().join(name);
        ensure!(
            find(&all, name).is_ok() || !folder.is_dir() || folder.join("HOOK.md").exists(),
            "{} has no HOOK.md to name its events; `openclaw hooks new` writes an example",
            folder.display()
        );
        set(&snapshot, find(&all, name)?, is_on).await
    };
    match command.unwrap_or(Command::List) {
        Command::List | Command::ClaudeCode(_) => {
            report::list(fetch(&snapshot, &origin, agent).await?, eligible, verbose, json)?
        }
        Command::Check => report::check(&fetch(&snapshot, &origin, agent).await?, json)?,
        Command::Info { name } => {
            let all = fetch(&snapshot, &origin, agent).await?;
            report::info(find(&all, &name)?, all["gatewayRunning"] == true, json)?;
        }
        Command::Enable { name } => switch_hook(&name, true).await?,
        Command::Disable { name } => switch_hook(&name, false).await?,
        Command::Test { name, event, payload, allow_io } => {
            let only_hook = find(&on_disk(&snapshot)?, &name)?["name"].as_str().map(str::to_owned);
            let snapshot = config::activate(&Origin { only_hook, ..origin }, Io::allowed_if(allow_io), None).await;
            return trial::run(&snapshot, event, payload.as_deref(), json).await;
        }
        Command::Install(arguments) => super::install::hooks(arguments, &snapshot).await?,
        Command::New { name } => create(&snapshot, &name)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// From the running gateway; from the disk only when that is the local one and is down.
async fn fetch(snapshot: &Snapshot, origin: &Origin, agent: Option<&str>) -> anyhow::Result<Value> {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(agent.map(|id| ("agent", id))).finish();
    if let Some(report) = call_if_running(snapshot, Method::GET, &format!("/api/hooks?{query}")).await? {
        return Ok(report);
    }
    let tallies = super::open_store(snapshot).await?.tallies().await?;
    inventory::hooks(&config::activate(origin, Io::Refused, None).await, None, &tallies, agent)
        .map_err(anyhow::Error::msg)
}

/// By name, or else by key.
fn find<'a>(report: &'a Value, wanted: &str) -> anyhow::Result<&'a Value> {
    let hooks = || items(&report["hooks"]);
    let names = || hooks().filter_map(|hook| hook["name"].as_str());
    let by_key: Vec<_> = hooks().filter(|hook| hook["hookKey"] == wanted).collect();
    match (hooks().find(|hook| hook["name"] == wanted), by_key.as_slice()) {
        (Some(hook), _) | (_, &[hook]) => Ok(hook),
        (_, []) => bail!("there is no hook `{wanted}`; {}", did_you_mean(wanted, names()).unwrap_or_default()),
        (_, several) => {
            let names: Vec<_> = several.iter().filter_map(|hook| hook["name"].as_str()).collect();
            bail!("`{wanted}` is the key of {}; give a name", names.join(" and "))
        }
    }
}

async fn set(snapshot: &Snapshot, hook: &Value, is_on: bool) -> anyhow::Result<()> {
    let (name, key) = (hook["name"].as_str().unwrap_or_default(), hook["hookKey"].as_str().unwrap_or_default());
    if let Some(plugin) = hook["pluginId"].as_str() {
        bail!("`{name}` belongs to the plugin `{plugin}`, and is switched with it: see `openclaw plugins`");
    }
    ensure!(
        !is_on || hook["requirementsSatisfied"] == true,
        "`{name}` cannot be enabled, as it has missing requirements: {}",
        report::missing(hook)
    );
    let flags: [(&[&str], Value); 2] = [
        (&["hooks", "internal", "enabled"], true.into()),
        (&["hooks", "internal", "entries", key, "enabled"], is_on.into()),
    ];
    let when = switch::set(snapshot, &flags[usize::from(!is_on)..]).await?;
    say!("{name} is {}, {when}", if is_on { "enabled" } else { "disabled" })?;
    let after = config::load(&Origin::new(snapshot.paths.clone()));
    let is_dropped = |hook: &&config::hooks::Hook| {
        hook.is_selected && hook.name != name && after.hooks.iter().any(|now| now.name == hook.name && !now.is_selected)
    };
    let dropped: Vec<_> = snapshot.hooks.iter().filter(is_dropped).map(|hook| hook.name.as_str()).collect();
    if !dropped.is_empty() {
        say!("Named entries are an allowlist, so these no longer run until you enable them: {}", dropped.join(", "))?;
    }
    Ok(())
}

fn create(snapshot: &Snapshot, name: &str) -> anyhow::Result<()> {
    let is_plain = crate::pattern!(r"^[A-Za-z0-9][\w-]*$").is_match(name);
    ensure!(is_plain, "a hook's name may hold only letters, digits, `-` and `_`");
    let folder = snapshot.paths.hooks().join(name);
    ensure!(!folder.exists(), "{} exists already", folder.display());
    for (file, text) in TEMPLATE {
        first_run::create_private_file(&folder.join(file), &text.replace("__NAME__", name))
            .with_context(|| format!("cannot write in {}", folder.display()))?;
    }
    say!("created {}", folder.display())?;
    Ok(say!("Try it with `openclaw hooks test {name}`, then `openclaw hooks enable {name}`.")?)
}

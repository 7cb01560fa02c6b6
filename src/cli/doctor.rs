//! Looks at the whole set-up, and gives each problem with its fix. It calls no outside service.

use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;

use clap::Args;
use jiff::Timestamp;
use reqwest::Method;
use serde::Serialize;
use serde_json::json;

use super::RuleFiles;
use super::client::call_if_running;
use super::output::{BAD, BOLD, CAUTION, DIM, GOOD, exit_code, inert, local_time, paint, print_json, say};
use crate::config::{self, McpTransport, Paths, SECTIONS, Snapshot};
use crate::diag::Severity;
use crate::js::Io;
use crate::lang::value::{count, items, text};
use crate::rule::outline::Outline;
use crate::source::SourceStatus;
use crate::store::{JobFilter, State, Trouble, TroubleKind};
use crate::worker::notices;

pub const MIN_TOKEN: usize = 16;
const SET_IT: &str = "set it in the environment or in the state directory's .env";

/// The arguments of `doctor`.
#[derive(Args)]
#[command(after_help = "Example: openclaw doctor --rules ./rules")]
pub struct Arguments {
    #[command(flatten)]
    rules: RuleFiles,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Warning,
    Error,
}

#[derive(Serialize)]
struct Finding {
    area: &'static str,
    status: Level,
    message: String,
    fix: Option<String>,
}

#[derive(Default)]
struct Findings {
    /// The area of those that are added next.
    area: &'static str,
    all: Vec<Finding>,
}

impl Findings {
    fn ok(&mut self, message: impl Into<String>) {
        self.all.push(Finding { area: self.area, status: Level::Ok, message: message.into(), fix: None });
    }

    fn add(&mut self, status: Level, message: impl Into<String>, fix: &str) {
        self.all.push(Finding { area: self.area, status, message: message.into(), fix: Some(fix.into()) });
    }

    fn warn(&mut self, message: impl Into<String>, fix: &str) {
        self.add(Level::Warning, message, fix);
    }

    fn error(&mut self, message: impl Into<String>, fix: &str) {
        self.add(Level::Error, message, fix);
    }
}

pub async fn run(Arguments { rules, json }: Arguments, paths: Paths) -> anyhow::Result<ExitCode> {
    let snapshot = config::activate(&rules.origin(paths), Io::Refused, None).await;
    let mut findings = Findings::default();
    for check in [files, skipped, plugins, secrets, models, channels, actions, upgrades] {
        check(&snapshot, &mut findings);
    }
    if let Err(error) = store(&snapshot, &mut findings).await {
        findings.area = "store";
        findings.error(format!("{error:#}"), "check the disk and the file's owner, or restore a backup");
    }
    findings.area = "gateway";
    match call_if_running(&snapshot, Method::GET, "/api/status").await {
        Ok(Some(status)) => gateway(&status, &mut findings),
        Ok(None) if is_locked(&snapshot.paths) => {
            findings.error("it runs, but has not noted its address", "free disk space")
        }
        Ok(None) => findings.warn("not running", "start it with `openclaw gateway`"),
        Err(error) => findings.error(format!("{error:#}"), "check gateway.auth.token and gateway.remote"),
    }
    let is_healthy = findings.all.iter().all(|finding| finding.status != Level::Error);
    if json {
        print_json(&json!({ "ok": is_healthy, "checks": findings.all }))?;
        return Ok(exit_code(is_healthy));
    }
    for Finding { area, status, message, fix } in &findings.all {
        let mark = match status {
            Level::Ok => paint(GOOD, "✓"),
            Level::Warning => paint(CAUTION, "!"),
            Level::Error => paint(BAD, "✗"),
        };
        say!("{mark} {} {}", paint(BOLD, format!("{area:9}")), inert(message))?;
        fix.iter().try_for_each(|fix| say!("            {} {fix}", paint(DIM, "fix:")))?;
    }
    Ok(exit_code(is_healthy))
}

fn is_locked(paths: &Paths) -> bool {
    let lock = std::fs::File::open(paths.data().join("gateway.lock"));
    lock.is_ok_and(|lock| lock.try_lock_shared().is_err())
}

fn gateway(status: &serde_json::Value, findings: &mut Findings) {
    if status["reloadRefused"].is_string() {
        findings.error("it serves older rules: a reload was refused", "mend the errors above");
    } else if status["ready"] != true {
        findings.error("it cannot store events", "free disk space, or clear dead jobs and held events");
    } else {
        findings.ok("running");
    }
    findings.area = "loops";
    let (failing, working): (Vec<_>, Vec<_>) = items(&status["loops"]).partition(|it| it["error"].is_string());
    for health in &failing {
        let [task, since, why] = ["task", "failingSince", "error"].map(|name| text(&health[name]));
        findings.error(format!("since {since} it cannot {task}: {why}"), "mend that; it keeps trying");
    }
    if failing.is_empty() {
        findings.ok(format!("all {} work", working.len()));
    }
}

fn files(snapshot: &Snapshot, findings: &mut Findings) {
    findings.area = "config";
    let path = snapshot.paths.config.display();
    if !snapshot.paths.config.exists() {
        findings.warn(format!("there is no {path}"), "`openclaw gateway` creates it");
    } else if !snapshot.problems.has(Severity::Error) {
        findings.ok(format!("{path} loads, with {}", count(snapshot.rules.rules().len(), "rule")));
    }
    for problem in snapshot.problems.all() {
        let is_secret = problem.code == "unset-secret";
        findings.area = if is_secret { "secrets" } else { "config" };
        let level = if is_secret || problem.severity > Severity::Warning { Level::Error } else { Level::Warning };
        let default_fix = if is_secret { SET_IT } else { "`openclaw rules check` shows the line" };
        let place = problem.span.as_ref().map(|span| format!("{}: ", span.place())).unwrap_or_default();
        findings.add(level, place + problem.message.as_str(), problem.help.as_deref().unwrap_or(default_fix));
    }
}

fn keys(section: &serde_json::Value) -> impl Iterator<Item = &str> {
    section.as_object().into_iter().flatten().map(|(key, _)| key.as_str())
}

fn skipped(Snapshot { config, channels, plugins, .. }: &Snapshot, findings: &mut Findings) {
    findings.area = "skipped";
    let sections = keys(config).filter(|key| !SECTIONS.contains(key) && !["env", "$schema"].contains(key));
    let channels = keys(&config["channels"]).filter(|name| !channels.contains_key(*name));
    let entries = &config["plugins"]["entries"];
    let is_absent = |id: &&str| entries[id]["enabled"] != false && plugins.iter().all(|plugin| plugin.id != *id);
    let mut skipped: Vec<_> = sections.map(str::to_owned).collect();
    skipped.extend(channels.map(|name| format!("channels.{name}")));
    skipped.extend(keys(entries).filter(is_absent).map(|id| format!("plugins.entries.{id}")));
    if !skipped.is_empty() {
        let fix = "none is needed, unless you rely on them: then keep OpenClaw for those";
        findings.warn(format!("not implemented here, so not read: {}", skipped.join(", ")), fix);
    }
}

fn plugins(snapshot: &Snapshot, findings: &mut Findings) {
    findings.area = "plugins";
    for plugin in snapshot.plugins.iter().filter(|plugin| plugin.is_enabled) {
        let id = &plugin.id;
        match plugin.unused() {
            _ if plugin.failure().is_some() => findings.error(
                format!("`{id}` has not loaded, so tool calls are denied and messages wait"),
                &format!("mend it, or run `openclaw plugins disable {id}`"),
            ),
            unused if unused.is_empty() => findings.ok(format!("`{id}` loads")),
            unused => findings
                .warn(format!("of `{id}`, this is unused: {}", unused.join(", ")), "keep OpenClaw if you rely on that"),
        }
    }
}

fn secrets(snapshot: &Snapshot, findings: &mut Findings) {
    findings.area = "secrets";
    for path in [snapshot.paths.config.clone(), snapshot.paths.state.join(".env")] {
        if path.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0) {
            findings.warn(format!("other users can read {}", path.display()), &format!("chmod 600 {}", path.display()));
        }
    }
    let tokens = [("hooks.token", &snapshot.routes.hook_token), ("gateway.auth.token", &snapshot.gateway.admin_token)];
    for (name, token) in tokens {
        if token.as_ref().is_some_and(|token| token.expose().len() < MIN_TOKEN) {
            findings.warn(format!("{name} is short enough to guess"), "use the output of `openssl rand -hex 24`");
        }
    }
    let lines = snapshot.sources.0.files.iter().flat_map(|source| source.file.text.lines());
    let lines = lines.filter(|line| !line.trim_start().starts_with(['#', '/']));
    let names: std::collections::BTreeSet<_> =
        lines.flat_map(crate::event::env_references).filter_map(|(_, name)| name).collect();
    for name in names {
        if snapshot.env.get(name).is_none() && findings.all.iter().all(|finding| !finding.message.contains(name)) {
            findings.warn(format!("a rule names {name}, which is not set"), SET_IT);
        }
    }
    if findings.all.iter().all(|finding| finding.area != "secrets") {
        findings.ok("each one that is named is set");
    }
}

fn models(snapshot: &Snapshot, findings: &mut Findings) {
    findings.area = "model";
    if let Some(upstream) = &snapshot.upstream {
        return findings.ok(format!("OpenClaw at {} runs the agent", upstream.url));
    }
    // A preset has an `agent` rule even where it is told to call no model. Jobs that do wait are an error below.
    let mut own_rules = snapshot.rules.rules().iter().filter(|rule| rule.span.file.folder.is_some());
    let level =
        if own_rules.any(|rule| rule.action_names().contains(&"agent")) { Level::Error } else { Level::Warning };
    for (id, agent) in &snapshot.agents.all {
        match agent.models.first().map(|model| snapshot.models.resolve(model)) {
            None => {
                let fix = "set agents.defaults.model, such as \"anthropic/claude-sonnet-5\"";
                findings.add(level, format!("`{id}` has no model, so its jobs wait"), fix);
            }
            Some(Err(why)) => findings.error(format!("`{id}`: {why}"), "name a provider of models.providers"),
            Some(Ok(model)) => match &model.provider.key {
                Err(why) => {
                    findings.add(level, format!("`{id}` has no key for {}, so its jobs wait", model.name()), why)
                }
                Ok(_) => findings.ok(format!("`{id}` uses {}", model.name())),
            },
        }
        if agent.tools.is_sandboxed(false) && which::which("bwrap").is_err() {
            let message = format!("`{id}` asks for a sandbox, and has none, so its `exec` is refused");
            findings.warn(message, "install bubblewrap");
        }
    }
}

fn channels(snapshot: &Snapshot, findings: &mut Findings) {
    findings.area = "channels";
    for (name, channel) in &snapshot.channels {
        let is_wanted = snapshot.config["channels"].get(name).is_some()
            || snapshot.rules.policy.channels.get(name).is_some_and(|facts| !facts.is_unconfigured);
        match channel.outage() {
            Some(why) if is_wanted => findings.error(format!("`{name}` cannot send, so its messages wait"), why),
            Some(_) => {}
            None if channel.owners.as_ref().is_some_and(Vec::is_empty) => {
                let fix = "add your id to channels.telegram.allowFrom; the log gives it when you write to the bot";
                findings.warn(format!("`{name}` sends, but hears nobody"), fix);
            }
            None => findings.ok(format!("`{name}` is set up")),
        }
    }
}

/// The credential or permission that each rule needs to act back.
fn actions(snapshot: &Snapshot, findings: &mut Findings) {
    findings.area = "actions";
    let is_imap = |path: &String| snapshot.event_sources.get(path).is_some_and(|source| source.kind == "imap");
    for rule in snapshot.rules.rules().iter().filter(|rule| rule.is_enabled) {
        let (id, mut permissions) = (&rule.id, indexmap::IndexSet::new());
        let mut servers = std::collections::HashSet::new();
        for outline in rule.outlines() {
            match outline {
                Outline::Mcp { server } if !servers.insert(Some(server)) => {}
                Outline::Mail if !servers.insert(None) => {}
                Outline::Github { permission } => drop(permissions.insert(permission)),
                Outline::Mail if rule.paths.iter().any(is_imap) => {
                    findings.ok(format!("`{id}` changes mail with the password of its source"))
                }
                Outline::Mail => findings.warn(
                    format!("`{id}` changes mail, which needs an `imap` source, and its path has none"),
                    "declare one under `sources`",
                ),
                Outline::Mcp { server } => match snapshot.mcp_servers.get(server).map(|it| &it.transport) {
                    Some(Err(why)) => findings.error(
                        format!("`{id}` calls the MCP server `{server}`, and its jobs wait: {why}"),
                        &format!("mend mcp.servers.{server} in openclaw.json"),
                    ),
                    Some(Ok(McpTransport::Program { command, .. }))
                        if which::which_in(command, snapshot.env.get("PATH"), "/").is_err() =>
                    {
                        findings.error(
                            format!("`{id}` calls the MCP server `{server}`, so its jobs wait"),
                            &format!("install `{command}`"),
                        )
                    }
                    _ => findings
                        .ok(format!("`{id}` calls the MCP server `{server}`; `openclaw mcp tools {server}` tries it")),
                },
                _ => {}
            }
        }
        let needs = format!(
            "`{id}` needs a credential for GitHub with {}",
            Vec::from_iter(permissions.iter().copied()).join("; ")
        );
        match &snapshot.github.credential {
            _ if permissions.is_empty() => {}
            Ok(_) => findings.ok(format!("{needs}; one is set, and has not been tried")),
            Err(why) => findings.error(format!("{needs}, and {why}"), "set GITHUB_TOKEN in .env, or `settings.github`"),
        }
    }
}

fn upgrades(snapshot: &Snapshot, findings: &mut Findings) {
    findings.area = "upgrade";
    for advice in super::upgrades::advice(snapshot) {
        match advice.fix {
            Some(fix) => findings.warn(advice.message, &fix),
            None => findings.ok(advice.message),
        }
    }
}

fn source(SourceStatus { name, health, .. }: &SourceStatus, findings: &mut Findings) {
    let success = health
        .last_success
        .map_or("has not fetched yet".into(), |time| format!("last fetched at {}", local_time(time)));
    match (health.failing_since, health.last_error.as_ref().zip(health.last_error_time)) {
        (Some(since), Some((why, _))) => findings.error(
            format!("`{name}` has been failing since {}, and {success}: {why}", local_time(since)),
            &format!("mend that, and try it with `openclaw sources test {name}`"),
        ),
        (_, Some((why, time))) => {
            findings.ok(format!("`{name}` {success}; its last error, at {}: {why}", local_time(time)))
        }
        (_, None) => findings.ok(format!("`{name}` {success}")),
    }
}

async fn store(snapshot: &Snapshot, findings: &mut Findings) -> anyhow::Result<()> {
    findings.area = "store";
    let store = super::open_store(snapshot).await?;
    match store.check().await? {
        Ok(bytes) => findings.ok(format!("sound, {}", bytesize::ByteSize(bytes))),
        Err(damage) => findings.error(format!("it is damaged: {damage}"), "restore a backup"),
    }
    findings.area = "jobs";
    let backlog = store.backlog().await?;
    let fix = "`openclaw jobs list --state dead`, then `jobs retry` or `jobs cancel`";
    match State::DEAD.iter().filter_map(|state| backlog.get(state.name())).sum::<u32>() {
        0 => findings.ok("none is dead"),
        dead => findings.warn(format!("{} dead", count(dead, "job")), fix),
    }
    let paused =
        store.jobs(JobFilter { states: vec![State::Paused], limit: Some(200), ..JobFilter::default() }).await?;
    for why in paused.iter().filter_map(|job| job.error.as_deref()).collect::<indexmap::IndexSet<_>>() {
        findings.error(format!("some are paused: {why}"), "mend that, and they resume by themselves");
    }
    findings.area = "requests";
    if let Some(refusals) = store.recent_refusals().await? {
        findings.warn(refusals, "if they are your senders', see `openclaw events list --outcome refused`");
    }
    findings.area = "flows";
    let flows = store.open_flows().await?;
    flows.get("waiting").iter().for_each(|waiting| findings.ok(format!("{waiting} waiting")));
    if let Some(dead) = flows.get("dead") {
        findings.warn(
            format!("{} dead", count(*dead, "flow")),
            "`openclaw flows list --state dead`, then `flows retry` or `flows cancel`",
        );
    }
    findings.area = "sources";
    crate::source::statuses(snapshot, &store).await?.iter().for_each(|status| source(status, findings));
    findings.area = "troubles";
    let yesterday = Timestamp::now() - jiff::SignedDuration::from_hours(24);
    let troubles = store.troubles(yesterday).await?;
    // The jobs above show the other kinds, as long as they last.
    let is_listed = |trouble: &Trouble| match trouble.kind {
        TroubleKind::Undelivered => trouble.job.is_none(),
        kind => !matches!(
            kind,
            TroubleKind::Dead | TroubleKind::Fallback | TroubleKind::Flow | TroubleKind::Paused | TroubleKind::Plugin
        ),
    };
    for tally in troubles.iter().filter(|tally| is_listed(&tally.latest) && tally.latest_time >= yesterday) {
        let message = format!("{}: {}", local_time(tally.latest_time), notices::describe(&tally.latest, None));
        findings.warn(message, "mend the cause; this line goes a day after the last case");
    }
    Ok(())
}

//! Looks at the whole set-up, and gives each trouble with its fix. It calls no outside service.

use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;

use clap::Args;
use reqwest::Method;
use serde::Serialize;
use serde_json::json;

use super::RuleFiles;
use super::client::call_if_running;
use super::output::{BAD, BOLD, CAUTION, DIM, GOOD, inert, paint, print_json, say};
use crate::config::{self, Paths, SECTIONS, Snapshot};
use crate::diag::Severity;
use crate::js::Io;
use crate::lang::value::count;
use crate::store::{JobFilter, State};

pub const MIN_TOKEN: usize = 16;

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
struct Findings(Vec<Finding>);

impl Findings {
    fn fine(&mut self, area: &'static str, message: impl Into<String>) {
        self.0.push(Finding { area, status: Level::Ok, message: message.into(), fix: None });
    }

    fn trouble(&mut self, area: &'static str, status: Level, message: impl Into<String>, fix: impl Into<String>) {
        self.0.push(Finding { area, status, message: message.into(), fix: Some(fix.into()) });
    }
}

pub async fn run(Arguments { rules, json }: Arguments, paths: Paths) -> anyhow::Result<ExitCode> {
    let (snapshot, mut findings) =
        (config::activate(&rules.origin(paths), Io::Refused, None).await, Findings::default());
    files(&snapshot, &mut findings);
    secrets(&snapshot, &mut findings);
    models(&snapshot, &mut findings);
    channels(&snapshot, &mut findings);
    if let Err(error) = store(&snapshot, &mut findings).await {
        findings.trouble(
            "store",
            Level::Error,
            format!("{error:#}"),
            "check the disk and the file's owner, or restore a backup",
        );
    }
    match call_if_running(&snapshot, Method::GET, "/api/status").await {
        Ok(Some(status)) if status["reloadRefused"].is_string() => findings.trouble(
            "gateway",
            Level::Error,
            "it serves older rules: a reload was refused",
            "mend the errors above",
        ),
        Ok(Some(status)) if status["ready"] != true => {
            findings.trouble("gateway", Level::Error, "it cannot store events", "free disk space, or clear dead jobs")
        }
        Ok(Some(_)) => findings.fine("gateway", "running"),
        Ok(None) => findings.trouble("gateway", Level::Warning, "not running", "start it with `openclaw gateway`"),
        Err(error) => findings.trouble(
            "gateway",
            Level::Error,
            format!("{error:#}"),
            "check gateway.auth.token and gateway.remote",
        ),
    }
    let is_healthy = findings.0.iter().all(|finding| finding.status != Level::Error);
    if json {
        print_json(&json!({ "ok": is_healthy, "checks": findings.0 }))?;
    }
    for Finding { area, status, message, fix } in findings.0.iter().filter(|_| !json) {
        let mark = match status {
            Level::Ok => paint(GOOD, "✓"),
            Level::Warning => paint(CAUTION, "!"),
            Level::Error => paint(BAD, "✗"),
        };
        say!("{mark} {} {}", paint(BOLD, format!("{area:9}")), inert(message))?;
        fix.iter().try_for_each(|fix| say!("            {} {fix}", paint(DIM, "fix:")))?;
    }
    Ok(if is_healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn files(snapshot: &Snapshot, findings: &mut Findings) {
    let path = &snapshot.paths.config;
    if !path.exists() {
        findings.trouble(
            "config",
            Level::Warning,
            format!("there is no {}", path.display()),
            "`openclaw gateway` creates it",
        );
    } else if !snapshot.problems.has(Severity::Error) {
        findings
            .fine("config", format!("{} loads, with {}", path.display(), count(snapshot.rules.rules().len(), "rule")));
    }
    for problem in snapshot.problems.all() {
        let (area, level, default_fix) = match (problem.code, problem.severity) {
            ("unset-secret", _) => {
                ("secrets", Level::Error, "set it in the environment or in the state directory's .env")
            }
            (_, Severity::Warning) => ("config", Level::Warning, "`openclaw rules check` shows the line"),
            _ => ("config", Level::Error, "`openclaw rules check` shows the line"),
        };
        let place = problem.span.as_ref().map(|span| format!("{}: ", span.place())).unwrap_or_default();
        findings.trouble(
            area,
            level,
            format!("{place}{}", problem.message),
            problem.help.as_deref().unwrap_or(default_fix),
        );
    }
    let keys = |section: &serde_json::Value| {
        section.as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect::<Vec<_>>()
    };
    let sections = keys(&snapshot.config)
        .into_iter()
        .filter(|key| !SECTIONS.contains(&key.as_str()) && !["env", "$schema"].contains(&key.as_str()));
    let channels = keys(&snapshot.config["channels"])
        .into_iter()
        .filter(|name| !snapshot.channels.contains_key(name))
        .map(|name| format!("channels.{name}"));
    let is_on = |id: &String| {
        snapshot.config["plugins"]["entries"][id]["enabled"] != false
            && snapshot.plugins.iter().all(|plugin| plugin.id != *id)
    };
    let plugins = keys(&snapshot.config["plugins"]["entries"])
        .into_iter()
        .filter(is_on)
        .map(|id| format!("plugins.entries.{id}"));
    let skipped: Vec<_> = sections.chain(channels).chain(plugins).collect();
    if !skipped.is_empty() {
        findings.trouble(
            "skipped",
            Level::Warning,
            format!("not implemented here, so not read: {}", skipped.join(", ")),
            "none is needed, unless you rely on them: then keep OpenClaw for those",
        );
    }
}

fn secrets(snapshot: &Snapshot, findings: &mut Findings) {
    for path in [snapshot.paths.config.clone(), snapshot.paths.state.join(".env")] {
        if path.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0) {
            findings.trouble(
                "secrets",
                Level::Warning,
                format!("other users can read {}", path.display()),
                format!("chmod 600 {}", path.display()),
            );
        }
    }
    for (name, token) in
        [("hooks.token", &snapshot.routes.hook_token), ("gateway.auth.token", &snapshot.gateway.admin_token)]
    {
        if token.as_ref().is_some_and(|token| token.expose().len() < MIN_TOKEN) {
            findings.trouble(
                "secrets",
                Level::Warning,
                format!("{name} is short enough to guess"),
                "use the output of `openssl rand -hex 24`",
            );
        }
    }
    let lines = snapshot
        .sources
        .0
        .files
        .iter()
        .flat_map(|source| source.file.text.lines())
        .filter(|line| !line.trim_start().starts_with(['#', '/']));
    let names: std::collections::BTreeSet<_> =
        lines.flat_map(crate::event::env_references).filter_map(|(_, name)| name).collect();
    for name in names.into_iter().filter(|name| snapshot.env.get(name).is_none()) {
        if findings.0.iter().all(|finding| !finding.message.contains(name)) {
            findings.trouble(
                "secrets",
                Level::Warning,
                format!("a rule names {name}, which is not set"),
                "set it in the environment or in the state directory's .env",
            );
        }
    }
    if findings.0.iter().all(|finding| finding.area != "secrets") {
        findings.fine("secrets", "each one that is named is set");
    }
}

fn models(snapshot: &Snapshot, findings: &mut Findings) {
    if let Some(upstream) = &snapshot.upstream {
        return findings.fine("model", format!("OpenClaw at {} runs the agent", upstream.url));
    }
    // A preset has an `agent` rule even where it is told to call no model. Jobs that do wait are an error below.
    let is_needed = snapshot
        .rules
        .rules()
        .iter()
        .any(|rule| rule.span.file.folder.is_some() && rule.action_names().contains(&"agent"));
    let level = if is_needed { Level::Error } else { Level::Warning };
    for (id, agent) in &snapshot.agents.all {
        match agent.models.first().map(|model| snapshot.models.resolve(model)) {
            None => findings.trouble(
                "model",
                level,
                format!("`{id}` has no model, so its jobs wait"),
                "set agents.defaults.model, such as \"anthropic/claude-sonnet-5\"",
            ),
            Some(Err(why)) => {
                findings.trouble("model", Level::Error, format!("`{id}`: {why}"), "name a provider of models.providers")
            }
            Some(Ok(model)) => match &model.provider.key {
                Err(why) => findings.trouble(
                    "model",
                    level,
                    format!("`{id}` has no key for {}, so its jobs wait", model.name()),
                    why,
                ),
                Ok(_) => findings.fine("model", format!("`{id}` uses {}", model.name())),
            },
        }
        if agent.tools.is_sandboxed(false) && which::which("bwrap").is_err() {
            findings.trouble(
                "model",
                Level::Warning,
                format!("`{id}` asks for a sandbox, and has none, so its `exec` is refused"),
                "install bubblewrap",
            );
        }
    }
}

fn channels(snapshot: &Snapshot, findings: &mut Findings) {
    for (name, channel) in &snapshot.channels {
        let is_wanted = snapshot.config["channels"].get(name).is_some()
            || snapshot.rules.policy.channels.get(name).is_some_and(|facts| !facts.is_unconfigured);
        match (channel.outage(), channel) {
            (Some(why), _) if is_wanted => {
                findings.trouble("channels", Level::Error, format!("`{name}` cannot send, so its messages wait"), why)
            }
            (Some(_), _) => {}
            (None, _) if channel.owners.as_ref().is_some_and(Vec::is_empty) => {
                findings.trouble(
                    "channels",
                    Level::Warning,
                    format!("`{name}` sends, but hears nobody"),
                    "add your id to channels.telegram.allowFrom; the log gives it when you write to the bot",
                );
            }
            (None, _) => findings.fine("channels", format!("`{name}` is set up")),
        }
    }
}

async fn store(snapshot: &Snapshot, findings: &mut Findings) -> anyhow::Result<()> {
    let store = super::open_store(snapshot).await?;
    match store.check().await? {
        Ok(bytes) => findings.fine("store", format!("sound, {}", bytesize::ByteSize(bytes))),
        Err(damage) => findings.trouble("store", Level::Error, format!("it is damaged: {damage}"), "restore a backup"),
    }
    let backlog = store.backlog().await?;
    let dead: u32 = State::DEAD.iter().filter_map(|state| backlog.get(state.name())).sum();
    match dead {
        0 => findings.fine("jobs", "none is dead"),
        _ => findings.trouble(
            "jobs",
            Level::Warning,
            format!("{} dead", count(dead as usize, "job")),
            "`openclaw jobs list --state dead`, then `jobs retry` or `jobs cancel`",
        ),
    }
    let paused =
        store.jobs(JobFilter { states: vec![State::Paused], limit: Some(200), ..JobFilter::default() }).await?;
    for why in paused.iter().filter_map(|job| job.error.as_deref()).collect::<indexmap::IndexSet<_>>() {
        findings.trouble(
            "jobs",
            Level::Error,
            format!("some are paused: {why}"),
            "mend that, and they resume by themselves",
        );
    }
    Ok(())
}

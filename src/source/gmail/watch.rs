//! One mailbox's watch: its commands, and keeping them running.

use std::net::SocketAddr;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::backlog::Backlog;
use super::program::{Programs, words};
use crate::config::Snapshot;
use crate::config::gmail::{Exposure, Gmail};
use crate::event::JobError;
use crate::source::{Retries, Source, SourceContext};

const DEFAULT_PATH: &str = "/gmail-pubsub";
const DEFAULT_RENEWAL: Duration = Duration::from_secs(720 * 60);

const MAX_PAUSE: Duration = Duration::from_secs(300);
/// Runs a program until standard input closes, which it does even when the gateway is killed.
const TETHER: &str = r#"exec 3<&0; "$@" </dev/null 1>&2 3<&- & child=$!; { read -r _ <&3; kill "$child"; } >/dev/null 2>&1 & wait "$child""#;

/// The commands that watch one mailbox.
#[derive(PartialEq)]
pub struct Watch {
    pub programs: Programs,
    /// `None` without Tailscale.
    pub expose: Option<Vec<String>>,
    pub public_path: String,
    pub start: Vec<String>,
    pub hook_url: String,
    backlog: Backlog,
    serve: Vec<String>,
    renew_every: Duration,
}

impl Watch {
    /// What gog shows to the gateway. It stands in the process list, so it opens only the path that gog posts to.
    pub fn hook_token(snapshot: &Snapshot, settings: &Gmail) -> Option<String> {
        let url = settings.hook_url.as_ref().and_then(|url| url::Url::parse(url).ok());
        let path = url.as_ref().and_then(|url| snapshot.routes.subpath(url.path())).unwrap_or("gmail");
        let endpoint = snapshot.routes.endpoints.get(path).filter(|endpoint| !endpoint.borrows_hook_token);
        let own = endpoint.and_then(|endpoint| endpoint.verifier.as_ref()?.all_secrets().next().cloned());
        own.or_else(|| snapshot.routes.path_token(path)).map(|token| token.expose().to_owned())
    }

    pub fn new(snapshot: &Snapshot, settings: Gmail, hook_token: String, gateway: SocketAddr) -> Result<Self, String> {
        let missing = |what: &str| format!("there is no {what}; `openclaw webhooks gmail setup` makes one");
        let account = settings.account.ok_or_else(|| missing("hooks.gmail.account"))?;
        let topic = settings.topic.filter(|topic| topic.starts_with("projects/"));
        let topic = topic.ok_or_else(|| missing("hooks.gmail.topic of the form projects/PROJECT/topics/NAME"))?;
        let push_token = settings.push_token.filter(|token| !token.trim().is_empty());
        let push_token = push_token.ok_or_else(|| missing("hooks.gmail.pushToken"))?;
        let renew_every = settings.renew_every_minutes.map_or(Some(DEFAULT_RENEWAL), |minutes| {
            Duration::try_from_secs_f64(minutes * 60.0).ok().filter(|every| !every.is_zero())
        });

        let rooted = |path: &str| format!("/{}", path.trim_matches('/'));
        let port = settings.serve.port.map_or(8788, u16::from);
        let path = rooted(settings.serve.path.as_deref().unwrap_or(DEFAULT_PATH));
        let public_path = settings.tailscale.path.as_deref().map_or(path.clone(), rooted);
        let mode = settings.tailscale.mode.filter(|mode| *mode != Exposure::Off);
        let mode = mode.map(|mode| if mode == Exposure::Funnel { "funnel" } else { "serve" });
        // Tailscale takes its own path off before it passes a request on.
        let path = if mode.is_some() && settings.tailscale.target.is_none() { "/".into() } else { path };
        let target = settings.tailscale.target.unwrap_or(port.to_string());

        let hook_url = settings.hook_url.unwrap_or(format!("http://{gateway}/{}/gmail", snapshot.routes.base));
        let bind = settings.serve.bind.as_deref().unwrap_or("127.0.0.1");
        let push_url = format!("http://{}:{port}{path}", reachable_host(bind));
        let backlog = Backlog { account: account.clone(), push_url, push_token: push_token.clone() };
        let label = settings.label.as_deref().unwrap_or("INBOX");
        let max_bytes = settings.max_bytes.map_or(20_000, u32::from);
        let mut serve = words!["gog", "gmail", "watch", "serve", "--account", account];
        serve.extend(words!["--bind", bind, "--port", port, "--path", path]);
        serve.extend(words!["--token", push_token, "--hook-url", hook_url, "--hook-token", hook_token]);
        serve.extend((settings.include_body != Some(false)).then(|| "--include-body".into()));
        serve.extend(words!["--exclude-labels", "SPAM,TRASH,DRAFT,SENT", "--max-bytes", max_bytes]);
        Ok(Self {
            programs: Programs { env: snapshot.env.all().clone(), tokens: vec![push_token, hook_token] },
            expose: mode.map(|mode| words!["tailscale", mode, "--bg", "--set-path", public_path, "--yes", target]),
            start: words!["gog", "gmail", "watch", "start", "--account", account, "--label", label, "--topic", topic],
            renew_every: renew_every.ok_or("renewEveryMinutes must be more than 0")?,
            public_path,
            hook_url,
            backlog,
            serve,
        })
    }

    /// Whether gog has a cursor, which `start` would move past the mail that is waiting.
    pub async fn is_registered(&self) -> Result<bool, String> {
        Ok(self.backlog.cursor(&self.programs).await?.is_some())
    }

    /// Never returns. With a gateway's `context`, the owner is told of failures that go on.
    pub async fn keep(&self, context: Option<&SourceContext<'_>>) {
        let may_serve = Notify::new();
        let renewing = async {
            let mut retries = Retries::new(MAX_PAUSE);
            loop {
                let outcome = self.renew(&may_serve).await.map_err(JobError::retry);
                may_serve.notify_one();
                if outcome.is_ok() {
                    sleep(self.renew_every).await;
                }
                retries.pause_after(context, "the Gmail watch is not renewed", outcome).await;
            }
        };
        // `serve` needs the state that a first `start` leaves; one from an earlier run will do.
        let serving = async {
            may_serve.notified().await;
            let mut retries = Retries::new(MAX_PAUSE);
            loop {
                let started = std::time::Instant::now();
                let why = self.serve().await.unwrap_or_else(|why| why);
                retries.note_run(started.elapsed());
                retries.pause_after(context, "the Gmail watcher has stopped", Err(JobError::retry(why))).await;
            }
        };
        tokio::select! {
            () = renewing => {}
            () = serving => {}
        }
    }

    /// A funnel that cannot be set up again may well be there still, so the watch is renewed regardless.
    async fn renew(&self, may_serve: &Notify) -> Result<(), String> {
        let mut exposed = Ok(());
        if let Some(expose) = &self.expose {
            exposed = self.programs.run(expose).await.map(drop);
        }
        let mut reported = self.backlog.cursor(&self.programs).await?;
        if let Some(cursor) = reported {
            may_serve.notify_one();
            reported = Some(self.backlog.drain(&self.programs, cursor).await?);
        }
        self.programs.run(&self.start).await?;
        tracing::info!("the Gmail watch is renewed");
        if let Some(reported) = reported
            && self.backlog.cursor(&self.programs).await? != Some(reported)
        {
            tracing::warn!(
                "the mailbox changed while its watch was renewed, so gog may have skipped a mail; \
                 `gog gmail history --since {reported}` lists what came"
            );
        }
        exposed
    }

    /// Gives how it ended.
    async fn serve(&self) -> Result<String, String> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", TETHER, "sh"]).arg(self.programs.find("gog")?).args(&self.serve[1..]);
        command.envs(&self.programs.env).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| error.to_string())?;
        let (_tether, output) = (child.stdin.take(), child.stderr.take().ok_or("it has no output")?);
        let mut lines = BufReader::new(output).split(b'\n');
        while let Ok(Some(line)) = lines.next_segment().await {
            let line = self.programs.hide(&String::from_utf8_lossy(&line)).replace(char::is_control, " ");
            tracing::info!("gog: {line}");
        }
        child.wait().await.map(|status| format!("`gog` ended with {status}")).map_err(|error| error.to_string())
    }
}

/// The host, as in a URL, at which a program that binds this one is reached.
fn reachable_host(bind: &str) -> String {
    match bind {
        "" | "0.0.0.0" => "127.0.0.1".into(),
        "::" => "[::1]".into(),
        address if address.contains(':') => format!("[{address}]"),
        host => host.into(),
    }
}

impl Source for Watch {
    const NAME: &'static str = "the Gmail watcher";

    fn configured(snapshot: &Snapshot, gateway: SocketAddr) -> Option<Result<Self, String>> {
        let skip = snapshot.env.get("OPENCLAW_SKIP_GMAIL_WATCHER").unwrap_or_default();
        // In front of OpenClaw, the watcher is that one's.
        if !["", "0", "false"].contains(&skip.trim()) || snapshot.upstream.is_some() || snapshot.gmail.account.is_none()
        {
            return None;
        }
        Some(Self::new(snapshot, snapshot.gmail.clone(), Self::hook_token(snapshot, &snapshot.gmail)?, gateway))
    }

    async fn run(&self, context: &SourceContext<'_>) {
        self.keep(Some(context)).await;
    }
}

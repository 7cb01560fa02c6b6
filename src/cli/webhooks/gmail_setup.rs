//! `openclaw webhooks gmail setup`. Each step first looks at what is there, so it can be run again.

use std::io::{IsTerminal, Write};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::{Value, json};

use super::{WatchFlags, gateway_address};
use crate::cli::output::{DIM, paint, print_fields, print_json, say};
use crate::cli::switch;
use crate::config::gmail::{Exposure, Gmail};
use crate::config::{Snapshot, first_run, read_text};
use crate::pattern;
use crate::source::gmail::Watch;
use crate::source::gmail::program::Programs;

const GMAIL_ROBOT: &str = "serviceAccount:gmail-api-push@system.gserviceaccount.com";
/// Each with what Homebrew calls it, and where else to get it.
const NEEDED: [(&str, &[&str], &str); 3] = [
    ("gcloud", &["--cask", "gcloud-cli"], "https://cloud.google.com/sdk/docs/install"),
    ("gog", &["gogcli"], "https://github.com/openclaw/gogcli"),
    ("tailscale", &["tailscale"], "https://tailscale.com/download, or give --push-endpoint"),
];

/// The arguments of `gmail setup`.
#[derive(Args)]
#[command(after_help = "Example: openclaw webhooks gmail setup --account me@example.com --dry-run")]
pub struct Arguments {
    #[command(flatten)]
    flags: WatchFlags,
    /// The Google Cloud project that owns gog's OAuth client [default: the topic's, or gog's]
    #[arg(long, value_name = "ID")]
    project: Option<String>,
    /// The public URL of gog, token included, in place of Tailscale's
    #[arg(long, value_name = "URL")]
    push_endpoint: Option<String>,
    /// Print the commands, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Install what is missing with Homebrew, without asking
    #[arg(long)]
    yes: bool,
    /// Print the tokens too
    #[arg(long)]
    show_tokens: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

struct Setup {
    programs: Programs,
    is_dry: bool,
    /// Those that change something, as they may be shown.
    commands: Vec<String>,
}

pub async fn run(snapshot: &Snapshot, arguments: Arguments) -> Result<()> {
    let WatchFlags { settings: given, hook_token: given_token } = arguments.flags;
    let mut settings = given.or(snapshot.gmail.clone());
    let account = settings.account.clone().context("give the address to watch with --account")?;
    let in_config = snapshot.config["hooks"]["token"].as_str();
    let in_config = in_config.filter(|token| !token.trim().is_empty() && !token.contains("${"));
    let of_endpoint =
        snapshot.routes.endpoints.get("gmail").and_then(|endpoint| endpoint.verifier.as_ref()?.all_secrets().next());
    let known_token = of_endpoint.or(snapshot.routes.hook_token.as_ref()).map(|token| token.expose());
    let known_token = known_token.or(in_config).map(str::to_owned);
    ensure!(
        given_token.is_none() || given_token == known_token || !has_own_secret(snapshot),
        "the `gmail` endpoint has a secret of its own in a rule file, so --hook-token would be refused"
    );
    let hook_token = given_token.or(known_token.clone()).unwrap_or_else(first_run::random_token);
    let push_url = arguments.push_endpoint.as_ref().and_then(|endpoint| url::Url::parse(endpoint).ok());
    let in_endpoint = push_url.and_then(|url| Some(url.query_pairs().find(|(name, _)| name == "token")?.1.to_string()));
    let push_token = in_endpoint.clone().or(settings.push_token).unwrap_or_else(first_run::random_token);
    settings.push_token = Some(push_token.clone());
    let default_mode = if arguments.push_endpoint.is_some() { Exposure::Off } else { Exposure::Funnel };
    let mode = *settings.tailscale.mode.get_or_insert(default_mode);

    let in_url = form_urlencoded::byte_serialize(push_token.as_bytes()).collect::<String>();
    let tokens =
        if arguments.show_tokens { Vec::new() } else { vec![hook_token.clone(), push_token.clone(), in_url.clone()] };
    let programs = Programs { env: snapshot.env.all().clone(), tokens };
    let mut setup = Setup { programs, is_dry: arguments.dry_run, commands: Vec::new() };
    let needs_tailscale = arguments.push_endpoint.is_none() && mode != Exposure::Off;
    let subscription = settings.subscription.get_or_insert("gog-gmail-watch-push".into()).clone();
    for needed in NEEDED.into_iter().filter(|(name, ..)| needs_tailscale || *name != "tailscale") {
        setup.require(needed, arguments.yes).await?;
    }
    setup.sign_in().await?;

    let (of_topic, topic) = split_topic(settings.topic.as_deref().unwrap_or("gog-gmail-watch"));
    let mut project = arguments.project.or(of_topic).or_else(|| split_topic(snapshot.gmail.topic.as_ref()?).0);
    if project.is_none() {
        project = setup.project_of_gog(snapshot).await;
    }
    let project = project.context("cannot tell the project from gog's credentials: give --project")?;
    settings.topic = Some(format!("projects/{project}/topics/{topic}"));
    let watch = Watch::new(snapshot, settings.clone(), hook_token.clone(), gateway_address(snapshot))
        .map_err(anyhow::Error::msg)?;
    let on_subscription = |verb| words("gcloud pubsub subscriptions", &[verb, &subscription, "--project", &project]);
    let has_subscription = setup.query(on_subscription("describe")).await.is_ok();
    let endpoint = match arguments.push_endpoint {
        Some(endpoint) if in_endpoint.is_some() => Some(endpoint),
        // gog would refuse every push.
        Some(endpoint) => Some(format!("{endpoint}{}token={in_url}", if endpoint.contains('?') { '&' } else { '?' })),
        None if needs_tailscale => {
            Some(format!("https://{}{}?token={in_url}", setup.tailscale_host().await?, watch.public_path))
        }
        None => None,
    };
    ensure!(
        endpoint.is_some() || has_subscription && settings.push_token == snapshot.gmail.push_token,
        "with Tailscale off, give gog's public URL with --push-endpoint"
    );

    setup.make_topic(&project, &topic).await?;
    if needs_tailscale && let Some(expose) = watch.expose.clone() {
        setup.change(expose).await?;
    }
    if let Some(endpoint) = &endpoint {
        let mut command = on_subscription(if has_subscription { "update" } else { "create" });
        if !has_subscription {
            command.extend(words("--topic", &[&topic]));
        }
        // gog answers only after it has fetched the mail and called us, and a quiet mailbox must not lose its subscription.
        command.extend(words("--push-endpoint", &[endpoint, "--ack-deadline=60", "--expiration-period=never"]));
        setup.change(command).await?;
    }
    // A later registration is left to the watcher, which first has the waiting mail reported.
    let is_registered = match watch.is_registered().await {
        Err(_) if setup.is_dry => false,
        outcome => outcome.map_err(anyhow::Error::msg)?,
    };
    if !is_registered {
        let started = setup.change(watch.start.clone()).await;
        started.with_context(|| format!("has gog been let into the mailbox, with `gog auth add {account}`?"))?;
    }

    let when = if setup.is_dry {
        "nothing was changed"
    } else {
        save(snapshot, &settings, Some(&hook_token).filter(|token| Some(*token) != known_token.as_ref())).await?
    };
    let summary = json!({
        "account": account, "projectId": project, "topic": settings.topic, "subscription": subscription,
        "pushEndpoint": endpoint.map(|endpoint| setup.programs.hide(&endpoint)), "hookUrl": watch.hook_url,
        "hookToken": arguments.show_tokens.then_some(hook_token), "pushToken": arguments.show_tokens.then_some(push_token),
    });
    let mut summary = summary.as_object().cloned().unwrap_or_default();
    summary.retain(|_, value| !value.is_null());
    if arguments.json {
        summary.extend([("dryRun".into(), setup.is_dry.into()), ("commands".into(), json!(setup.commands))]);
        return print_json(&summary);
    }
    setup.commands.iter().try_for_each(|command| say!("{}", paint(DIM, format!("$ {command}"))))?;
    print_fields(&summary, "")?;
    if mode == Exposure::Serve {
        say!("Google cannot reach `tailscale serve`, which is for your tailnet alone.")?;
    }
    Ok(if setup.is_dry {
        say!("A dry run: {when}.")
    } else {
        say!("The config is written, and takes effect {when}. The gateway runs the watcher.")
    }?)
}

/// The words of a command: the fixed ones, which spaces separate, and then the rest as they are.
fn words(fixed: &str, rest: &[&str]) -> Vec<String> {
    fixed.split(' ').chain(rest.iter().copied()).map(str::to_owned).collect()
}

/// Whether a rule file takes the mail, with no need of the config's `hooks.token`.
fn has_own_secret(snapshot: &Snapshot) -> bool {
    let endpoint = snapshot.routes.endpoints.get("gmail");
    endpoint.is_some_and(|endpoint| endpoint.own_verifier().is_some())
}

/// The project, if it names one, and the name.
fn split_topic(topic: &str) -> (Option<String>, String) {
    pattern!(r"^projects/([^/]+)/topics/(.+)$")
        .captures(topic)
        .map_or((None, topic.into()), |found| (Some(found[1].into()), found[2].into()))
}

/// Writes only what differs, so that a `${NAME}` in the file stays one.
async fn save(snapshot: &Snapshot, settings: &Gmail, new_token: Option<&String>) -> Result<&'static str> {
    let (new, old) = (json!(settings), json!(snapshot.gmail));
    let mut values: Vec<(Vec<&str>, Value)> =
        Vec::from_iter((!has_own_secret(snapshot)).then(|| (vec!["hooks", "enabled"], true.into())));
    values.extend(new_token.map(|token| (vec!["hooks", "token"], json!(token))));
    for (name, value) in new.as_object().into_iter().flatten() {
        let leaves = value.as_object().map_or(vec![(None, value, &old[name])], |fields| {
            fields.iter().map(|(key, field)| (Some(key.as_str()), field, &old[name][key])).collect()
        });
        for (key, value, _) in leaves.into_iter().filter(|(_, new, old)| new != old) {
            // OpenClaw takes whole minutes only.
            let whole = value.as_f64().filter(|number| number.fract() == 0.0).map(|number| json!(number as u64));
            let path = ["hooks", "gmail", name].into_iter().chain(key).collect();
            values.push((path, whole.unwrap_or_else(|| value.clone())));
        }
    }
    let mut presets = snapshot.config["hooks"]["presets"].as_array().cloned().unwrap_or_default();
    if !presets.contains(&json!("gmail")) && !has_own_secret(snapshot) {
        presets.push("gmail".into());
        values.push((vec!["hooks", "presets"], presets.into()));
    }
    switch::set(snapshot, &values.iter().map(|(path, value)| (path.as_slice(), value.clone())).collect::<Vec<_>>())
        .await
}

impl Setup {
    async fn query(&self, words: Vec<String>) -> Result<String> {
        self.programs.run(&words).await.map_err(anyhow::Error::msg)
    }

    /// Whether it is to be run.
    fn note(&mut self, words: &[String]) -> Result<bool> {
        let hidden: Vec<_> = words.iter().map(|word| self.programs.hide(word)).collect();
        self.commands.push(shlex::try_join(hidden.iter().map(String::as_str))?);
        Ok(!self.is_dry)
    }

    async fn change(&mut self, words: Vec<String>) -> Result<()> {
        if self.note(&words)? { self.query(words).await.map(drop) } else { Ok(()) }
    }

    /// For a command that talks to the user.
    async fn run_attached(&mut self, words: Vec<String>) -> Result<()> {
        if self.note(&words)? {
            let status =
                self.programs.command(&words).map_err(anyhow::Error::msg)?.stdout(std::io::stderr()).status().await?;
            ensure!(status.success(), "`{}` ended with {status}", words.join(" "));
        }
        Ok(())
    }

    async fn require(&mut self, (name, formula, elsewhere): (&str, &[&str], &str), may_install: bool) -> Result<()> {
        let Err(missing) = self.programs.find(name) else { return Ok(()) };
        ensure!(self.programs.find("brew").is_ok(), "{missing}: see {elsewhere}");
        let install = words("brew install", formula);
        if !self.is_dry && !may_install && !confirm(&format!("{missing}. Run `{}`?", install.join(" ")))? {
            bail!("{missing}: run `{}`, or add --yes", install.join(" "));
        }
        self.run_attached(install).await
    }

    async fn sign_in(&mut self) -> Result<()> {
        let active = self.query(words("gcloud auth list --filter status:ACTIVE --format value(account)", &[])).await;
        if active.is_ok_and(|accounts| !accounts.is_empty()) {
            return Ok(());
        }
        ensure!(self.is_dry || std::io::stdin().is_terminal(), "gcloud is not signed in: run `gcloud auth login`");
        self.run_attached(words("gcloud auth login", &[])).await
    }

    /// An OAuth client's id starts with its project's number.
    async fn project_of_gog(&self, snapshot: &Snapshot) -> Option<String> {
        let places = [
            "${GOG_DATA_DIR}",
            "${GOG_HOME}/data",
            "${XDG_DATA_HOME}/gogcli",
            "~/.local/share/gogcli",
            "${XDG_CONFIG_HOME}/gogcli",
            "~/.config/gogcli",
            "~/Library/Application Support/gogcli",
        ];
        let mut folders =
            places.into_iter().flat_map(|place| snapshot.env.require(&crate::event::Text::with_references(place)));
        let credentials = folders.find_map(|folder| {
            read_text(&snapshot.paths.resolve(&folder, &snapshot.paths.state).join("credentials.json")).ok()
        })?;
        let number = pattern!(r#""client_id"\s*:\s*"(\d+)-"#).captures(&credentials)?[1].to_owned();
        let list = words("gcloud projects list --filter", &[&number, "--format", "value(projectId)"]);
        self.query(list).await.ok()?.split_whitespace().next().map(str::to_owned)
    }

    async fn tailscale_host(&self) -> Result<String> {
        let host = self.query(words("tailscale status --json", &[])).await.and_then(|status| {
            let status: Value = serde_json::from_str(&status)?;
            let host = status["Self"]["DNSName"].as_str().unwrap_or_default().trim_end_matches('.');
            ensure!(!host.is_empty(), "this machine has no name on the tailnet: run `tailscale up`, with MagicDNS on");
            Ok(host.to_owned())
        });
        if self.is_dry { Ok(host.unwrap_or("HOST".into())) } else { host }
    }

    /// Every command names the project, so gcloud's own default is left as it is.
    async fn make_topic(&mut self, project: &str, topic: &str) -> Result<()> {
        let enable = "gcloud services enable gmail.googleapis.com pubsub.googleapis.com";
        self.change(words(enable, &["--project", project, "--quiet"])).await?;
        let on_topic = |verb| words("gcloud pubsub topics", &[verb, topic, "--project", project]);
        if self.query(on_topic("describe")).await.is_err() {
            self.change(on_topic("create")).await?;
        }
        let member = words("--member", &[GMAIL_ROBOT, "--role", "roles/pubsub.publisher", "--quiet"]);
        self.change([on_topic("add-iam-policy-binding"), member].concat()).await
    }
}

/// No, where nobody can be asked.
fn confirm(question: &str) -> Result<bool> {
    let mut answer = String::new();
    if std::io::stdin().is_terminal() {
        write!(std::io::stderr(), "{question} [y/N] ")?;
        std::io::stdin().read_line(&mut answer)?;
    }
    Ok(answer.trim().to_lowercase().starts_with('y'))
}

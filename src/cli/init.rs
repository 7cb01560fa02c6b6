//! `openclaw init`: a config, and one rule file that takes a preset and has a test.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::builder::PossibleValuesParser;
use serde_json::{Value, json};

use super::output::{print_json, say};
use crate::channel::ChannelType;
use crate::config::{self, Origin, Paths, first_run};
use crate::diag::{Problems, SourceFile};
use crate::document;
use crate::effect::file;
use crate::event::action::WriteMode;
use crate::rule::presets::{self, Preset};
use crate::rule::spec::RuleFile;

/// Their secret is made on their side, so ours would be of no use.
const OWN_SECRET: [&str; 3] = ["stripe", "sentry", "linear"];

const SCHEMA_FILE: &str = "rules.schema.json";
const APP_PASSWORD: &str = "GMAIL_APP_PASSWORD";
const GITHUB_TOKEN: &str = "GITHUB_TOKEN";
/// Each with what belongs there, its label, and when the owner is told.
const CATEGORIES: [(&str, &str, &str, &str); 3] = [
    ("urgent", "Needs an answer or an action today", "Urgent", "now"),
    ("bulk", "Newsletters, offers and notifications that ask for nothing", "Bulk", "digest"),
    ("other", "Anything else", "Later", "digest"),
];

// The flags of `init`.
#[derive(Args)]
#[command(after_help = "Example: openclaw init --preset github --channel telegram --to 1000001")]
pub struct Arguments {
    /// Who sends the webhooks
    #[arg(long, default_value = "github", value_parser = PossibleValuesParser::new(senders()))]
    preset: String,
    /// For `gmail`: the address whose new mail is fetched, by IMAP
    #[arg(long, value_name = "EMAIL")]
    account: Option<String>,
    /// Where the messages go
    #[arg(long, default_value = "console")]
    channel: ChannelType,
    /// The chat, channel, phone number or topic
    #[arg(long, allow_hyphen_values = true, required_if_eq_any = [("channel", "telegram"), ("channel", "whatsapp"), ("channel", "ntfy")])]
    to: Option<String>,
    /// Have the agent write each message [default: when a model is configured]
    #[arg(long, num_args = 0..=1, default_missing_value = "true", value_name = "BOOL")]
    agent: Option<bool>,
    /// For `github`: label new issues from this list
    #[arg(long, value_name = "LABEL,...", value_delimiter = ',', num_args = 0..=1, default_missing_value = "bug,enhancement,question,documentation")]
    triage: Vec<String>,
    /// For `github`: keep a review comment on each pull request
    #[arg(long)]
    review: bool,
    /// For `github`: explain each failed run's log in a thread
    #[arg(long)]
    explain_failures: bool,
    /// For `gmail`: sort mail into categories, which you can then edit
    #[arg(long)]
    categories: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn senders() -> Vec<&'static str> {
    presets::all().filter(|preset| preset.text.contains("\nendpoints:")).map(|preset| preset.name).collect()
}

impl Arguments {
    fn acts_on_github(&self) -> bool {
        !self.triage.is_empty() || self.review || self.explain_failures
    }

    /// The lines under `with` that switch on what acts back.
    fn options(&self) -> Result<String> {
        ensure!(
            !self.acts_on_github() || self.preset == "github",
            "--triage, --review and --explain-failures are for --preset github"
        );
        ensure!(!self.categories || self.preset == "gmail", "--categories is for --preset gmail");
        let labels = Vec::from_iter(self.triage.iter().map(|label| label.trim()));
        let is_webhook = self.to.is_none() && matches!(self.channel, ChannelType::Slack | ChannelType::Discord);
        let category = |(name, about, label, notify): (&str, &str, &str, &str)| {
            // Only IMAP can label.
            let label = if self.account.is_some() { format!(" label: {label},") } else { String::new() };
            format!("\n        {name}: {{ about: {},{label} notify: {notify} }}", json!(about))
        };
        let lines = [
            (!labels.is_empty()).then(|| format!("triage: {}", json!(labels))),
            self.review.then(|| "review: true".into()),
            self.explain_failures.then(|| "explainFailures: true".into()),
            (self.explain_failures && is_webhook).then(|| "thread: false # a webhookUrl has none".into()),
            self.categories.then(|| format!("categories:{}", String::from_iter(CATEGORIES.map(category)))),
        ];
        Ok(lines.into_iter().flatten().map(|line| format!("      {line}\n")).collect())
    }
}

pub fn run(arguments: Arguments, paths: Paths) -> Result<ExitCode> {
    let (options, needs_token) = (arguments.options()?, arguments.acts_on_github());
    let Arguments { preset, account, channel, to, agent, triage, categories, json, .. } = arguments;
    let (file, dotenv) = (paths.rules().join(format!("{preset}.yaml")), paths.state.join(".env"));
    ensure!(!file.exists(), "{} exists already; edit it, or delete it to start again", file.display());
    ensure!(to.is_none() || channel != ChannelType::Console, "--to needs a --channel");
    ensure!(account.is_none() || preset == "gmail", "--account is for --preset gmail");
    let is_address = |account: &String| crate::pattern!(r"^[^\s@$]+@[^\s@$]+$").is_match(account);
    ensure!(account.as_ref().is_none_or(is_address), "--account takes a whole address, such as me@example.com");
    first_run::create_private_folder(&paths.rules())?;
    let origin = Origin::new(paths.clone());
    let is_new_config = !paths.config.exists();
    first_run::prepare(&origin).with_context(|| format!("cannot create {}", paths.config.display()))?;
    let snapshot = config::load(&origin);
    let has_model = snapshot.upstream.is_some() || !snapshot.agents.all[&snapshot.agents.default].models.is_empty();
    let has_agent = agent.unwrap_or(has_model || categories);

    let name = json!(channel).as_str().unwrap_or_default().to_owned();
    let is_known = snapshot.channels.get(&name).is_some_and(|known| known.outage().is_none());
    let is_declared = channel != ChannelType::Telegram
        && snapshot.rules.policy.channels.get(&name).is_some_and(|facts| facts.is_ours_alone);
    let needs = if is_known || is_declared { &[] } else { (channel.registration().starter_keys)(to.is_some()) };
    // gog's token is derived from hooks.token.
    let secret = (preset != "gmail").then(|| format!("{}_WEBHOOK_SECRET", preset.to_uppercase()));
    // Outside the rules folder, where every `*.json` is read as rules.
    let schema = paths.rules().with_file_name(SCHEMA_FILE);
    file::store(&schema, format!("{:#}\n", json!(schemars::schema_for!(RuleFile))).as_bytes(), WriteMode::Replace)
        .with_context(|| format!("cannot write {}", schema.display()))?;
    let mut text = format!(
        "# yaml-language-server: $schema=../{SCHEMA_FILE}\n# `openclaw rules preset {preset}` prints this preset with all its options, and `openclaw rules test` runs the test.\n\n"
    );
    if !snapshot.channels.contains_key(&name) {
        text += &format!("channels:\n  {name}:\n    type: {name}\n");
        needs.iter().for_each(|(key, variable)| text += &format!("    {key}: \"${{{variable}}}\"\n"));
        text += "\n";
    }
    if let Some(account) = &account {
        text += &format!("sources:\n  gmail:\n    imap:\n      host: imap.gmail.com\n      user: {}\n", json!(account));
        text += &format!("      password: \"${{{APP_PASSWORD}}}\"\n\n");
    }
    text += &format!("use:\n  - preset: {preset}\n    with:\n      channel: {name}\n");
    to.iter().for_each(|to| text += &format!("      to: {}\n", json!(to)));
    secret.iter().for_each(|variable| text += &format!("      secret: \"${{{variable}}}\"\n"));
    text += &format!("      agent: {has_agent} # whether a model writes each message\n{options}\n");
    // Until the owner has written in a chat, notices would go to the console. A team's chat is no place for them.
    let is_own_chat = !matches!(channel, ChannelType::Slack | ChannelType::Discord)
        && to.as_ref().is_some_and(|to| !to.starts_with('-'));
    // So that other rules reach this chat too. Who may command the agent is for the owner to write, under `allowFrom`.
    if is_new_config && is_own_chat && channel == ChannelType::Telegram {
        let edited = config::edit::with_values(&paths, &[(&["channels", "telegram", "defaultTo"], json!(to))])?;
        file::store(&paths.config, edited.as_bytes(), WriteMode::Replace)
            .with_context(|| format!("cannot write {}", paths.config.display()))?;
    }
    let is_default = snapshot.rules.rules().iter().all(|rule| rule.events.iter().all(|event| event != "trouble"));
    if is_own_chat && is_default && crate::effect::chats::owners_chats(&snapshot).count() == 1 {
        text.pop();
        text += &format!(
            "  - preset: notices # what has gone wrong\n    with: {{ channel: {name}, to: {} }}\n\n",
            json!(to)
        );
    }
    let action = if has_agent { "agent" } else { "send" };
    let outcome = match categories {
        true => json!({
            "results": { "mail": { "category": "urgent", "summary": "It asks for an answer." } },
            "expect": { "rules": ["gmail/sort", "gmail/now"] },
        }),
        false if let Some(label) = triage.first().map(|label| label.trim()) => json!({
            "results": { "sort": { "labels": [label] } },
            "expect": { "actions": ["agent", { "github": { "label": [label] } }, { action: { "channel": name } }] },
        }),
        false => json!({ "expect": { "status": 200, "actions": [{ action: { "channel": name } }] } }),
    };
    text += &starter_test(&presets::find(&preset).context("there is no such preset")?, &outcome)?;
    first_run::create_private_file(&file, &text).with_context(|| format!("cannot write {}", file.display()))?;

    let is_unset = |variable: &&str| snapshot.env.get(variable).is_none_or(|value| value.trim().is_empty());
    let made = secret.as_deref().filter(is_unset).filter(|_| !OWN_SECRET.contains(&preset.as_str()));
    let needed = secret
        .as_deref()
        .into_iter()
        .chain(account.as_ref().map(|_| APP_PASSWORD))
        .chain((needs_token && snapshot.github.credential.is_err()).then_some(GITHUB_TOKEN))
        .chain(needs.iter().map(|(_, variable)| *variable));
    let missing: Vec<&str> = needed.filter(|variable| is_unset(variable) && Some(*variable) != made).collect();
    let mut lines = made.map(|variable| format!("{variable}={}\n", first_run::random_token())).unwrap_or_default();
    for variable in missing.iter().filter(|variable| snapshot.env.get(variable).is_none()) {
        lines += &format!("{variable}=\n");
    }
    if !lines.is_empty() {
        let before =
            if dotenv.exists() { format!("{}\n", config::read_text(&dotenv)?.trim_end()) } else { String::new() };
        file::store(&dotenv, [before, lines].concat().as_bytes(), WriteMode::Replace)
            .with_context(|| format!("cannot write {}", dotenv.display()))?;
    }

    let path = format!("/{}/{preset}", snapshot.routes.base);
    if json {
        print_json(&json!({
            "config": paths.config,
            "rules": file,
            "env": dotenv,
            "path": path,
            "secret": secret,
            "missing": missing,
        }))?;
        return Ok(ExitCode::SUCCESS);
    }
    let steps = [
        account.as_ref().filter(|_| missing.contains(&APP_PASSWORD)).map(|account| {
            format!("Make an app password for {account} at https://myaccount.google.com/apppasswords; it needs 2-Step Verification.")
        }),
        missing.contains(&GITHUB_TOKEN).then(|| {
            "Make a token at https://github.com/settings/personal-access-tokens/new; `openclaw doctor` lists the permissions.".into()
        }),
        (!options.is_empty() && !has_model).then(|| format!("Set agents.defaults.model in {}.", paths.config.display())),
        (!missing.is_empty()).then(|| format!("Fill in {} in {}.", missing.join(" and "), dotenv.display())),
        Some(match account {
            Some(_) => "Run `openclaw sources test gmail`, and then `openclaw gateway`.".into(),
            None => "Run `openclaw rules test`, and then `openclaw gateway`.".into(),
        }),
        Some(match &secret {
            Some(variable) => format!(
                "Give the sender the URL https://YOUR-HOST{path}; its secret is {variable} in {}.",
                dotenv.display()
            ),
            None if account.is_some() => "Send yourself a mail. What is in the inbox already is left alone.".into(),
            None => format!(
                "For IMAP, which needs only a password, delete {} and add --account YOUR-ADDRESS. For Pub/Sub, run `openclaw webhooks gmail setup --account YOUR-ADDRESS`.",
                file.display()
            ),
        }),
    ];
    say!("Wrote {}.", file.display())?;
    steps.into_iter().flatten().enumerate().try_for_each(|(position, step)| say!("  {}. {step}", position + 1))?;
    Ok(ExitCode::SUCCESS)
}

/// The preset's first test, with the keys of `outcome` for its own. JSON is YAML, and keeps every value as it is.
fn starter_test(preset: &Preset, outcome: &Value) -> Result<String> {
    let whole = document::parse(&SourceFile::embedded("preset.yaml", preset.text), &mut Problems::default());
    let test = whole.context("the preset cannot be read")?.to_json()["tests"][0].take();

    let copied = ["name", "path", "headers", "payload"].map(|key| (key, &test[key]));
    let fields = copied
        .into_iter()
        .chain(["results", "expect"].map(|key| (key, &outcome[key])))
        .filter(|(_, value)| !value.is_null());
    let line = |(key, value): (&str, &Value)| match key {
        "payload" => format!("{key}: {value:#}").replace('\n', "\n      "),
        _ => format!("{key}: {value}"),
    };
    Ok(format!("tests:\n  - {}\n", fields.map(line).collect::<Vec<_>>().join("\n    ")))
}

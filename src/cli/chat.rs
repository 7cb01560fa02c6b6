//! A terminal chat with the running gateway.

use std::io::{BufRead, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use clap::Args;
use reqwest::{Method, Response};
use rustyline_async::{Readline, ReadlineEvent};
use serde_json::{Value, json};

use super::client::Client;
use super::output::{DIM, inert, paint, say};
use crate::config::Snapshot;

/// The arguments of `chat`.
#[derive(Args)]
#[command(after_help = "Examples:\n  openclaw chat\n  openclaw chat -m /new")]
pub struct Arguments {
    /// Send this, print the replies and exit
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// Default: the default agent
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
}

pub async fn run(snapshot: &Snapshot, Arguments { message, agent }: Arguments) -> anyhow::Result<ExitCode> {
    let client = Client::find(snapshot)?;
    let send = async |text: &str, wait: bool| {
        let body = json!({ "text": text, "agentId": agent, "wait": wait });
        client.send(client.request(Method::POST, "/api/chat").json(&body)).await
    };
    let exchange = async |text: &str| {
        let is_done = each_message(send(text, true).await?, |text| Ok(say!("{text}")?)).await?;
        ensure!(is_done, "the gateway stopped before it had answered; the message is stored, and will be answered");
        Ok(())
    };
    match message {
        Some(text) => exchange(&text).await?,
        None if std::io::stdin().is_terminal() => {
            interact(&client, async |text| send(text, false).await.map(drop)).await?
        }
        None => {
            for line in std::io::stdin().lock().lines() {
                match line?.trim() {
                    "" => {}
                    "/exit" | "/quit" => break,
                    text => exchange(text).await?,
                }
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether the stream ended with `done`.
async fn each_message(
    mut response: Response,
    mut show: impl FnMut(&str) -> anyhow::Result<()>,
) -> anyhow::Result<bool> {
    let mut pending = Vec::new();
    while let Ok(Some(chunk)) = response.chunk().await {
        pending.extend_from_slice(&chunk);
        while let Some(end) = pending.iter().position(|byte| *byte == b'\n') {
            let line: Value = serde_json::from_slice(pending.drain(..=end).as_slice()).unwrap_or_default();
            if line["done"] == true {
                return Ok(true);
            }
            line["text"].as_str().map_or(Ok(()), |text| show(&inert(text)))?;
        }
    }
    Ok(false)
}

/// Replies print above the prompt as they come, so `/stop` and `/approve` can be typed during a turn.
async fn interact(client: &Client, send: impl AsyncFn(&str) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut stream = Some(client.send(client.request(Method::GET, "/api/chat")).await?);
    say!("{}", paint(DIM, format!("Connected to {}. /help lists the commands; Ctrl-D leaves.", client.url)))?;
    let (mut editor, mut above) = Readline::new("> ".into())?;
    let mut complaints = above.clone();
    let listening = async {
        loop {
            if let Some(response) = stream {
                each_message(response, |text| Ok(writeln!(above, "{text}")?)).await?;
            }
            // The gateway is restarting.
            tokio::time::sleep(Duration::from_millis(500)).await;
            stream = client.send(client.request(Method::GET, "/api/chat")).await.ok();
        }
    };
    let typing = async {
        loop {
            match editor.readline().await? {
                ReadlineEvent::Eof => return Ok(editor.flush()?),
                ReadlineEvent::Line(line) if matches!(line.trim(), "/exit" | "/quit") => return Ok(editor.flush()?),
                ReadlineEvent::Line(line) if !line.trim().is_empty() => {
                    send(&line).await.or_else(|error| writeln!(complaints, "error: {error:#}"))?;
                    editor.add_history_entry(line);
                }
                ReadlineEvent::Line(_) | ReadlineEvent::Interrupted => {}
            }
        }
    };
    tokio::select! { failed = listening => failed, ended = typing => ended }
}

//! Runs `gog`, `gcloud` and `tailscale`, whose arguments and output may hold tokens.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use tokio::process::Command;

use crate::effect::program;
use crate::lang::value::truncate;

const TIMEOUT: Duration = Duration::from_secs(180);

/// The environment that they run in.
#[derive(PartialEq)]
pub struct Programs {
    pub env: BTreeMap<String, String>,
    /// Never shown.
    pub tokens: Vec<String>,
}

/// A command line from texts of any kind.
macro_rules! words {
    ($($word:expr),* $(,)?) => { vec![$($word.to_string()),*] };
}

pub(crate) use words;

impl Programs {
    pub fn find(&self, name: &str) -> Result<PathBuf, String> {
        which::which_in(name, self.env.get("PATH"), "/").map_err(|_| format!("`{name}` is not installed"))
    }

    pub fn hide(&self, text: &str) -> String {
        self.tokens.iter().fold(text.to_owned(), |text, token| text.replace(token, "[secret]"))
    }

    pub fn command(&self, words: &[String]) -> Result<Command, String> {
        let mut command = Command::new(self.find(&words[0])?);
        command.args(&words[1..]).envs(&self.env);
        Ok(command)
    }

    /// Gives what it printed.
    pub async fn run(&self, words: &[String]) -> Result<String, String> {
        let name =
            words.iter().take(4).take_while(|word| !word.starts_with('-')).cloned().collect::<Vec<_>>().join(" ");
        let running = program::run(self.command(words)?, None, TIMEOUT);
        let finished = running.await.map_err(|error| format!("cannot run `{name}`: {error}"))?;
        if finished.status.success() {
            return Ok(finished.stdout.trim().to_owned());
        }
        let said = self.hide(&format!("{}\n{}", finished.stderr.trim(), finished.stdout.trim()));
        Err(format!("`{name}` ended with {}: {}", finished.status, truncate(said.trim(), 1000)))
    }
}

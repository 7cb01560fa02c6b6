//! Which of the owner's private files a turn may see, by whose text it holds and who reads its reply.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::events::Events;
use crate::config::Snapshot;
use crate::effect::chats;
use crate::event::action::{CONSOLE, Destination, LAST, TERMINAL, plain_recipient, session_name};
use crate::event::{Action, JobError};

/// What the agent knows of its owner's person and routines.
const PROFILE: [&str; 4] = ["USER.md", "TOOLS.md", "HEARTBEAT.md", "BOOT.md"];
/// What it has kept from their conversations, and the places that hold copies or keys.
const MEMORY: [&str; 5] = ["MEMORY.md", "memory", "DREAMS.md", ".git", ".env"];

/// The private files that a turn may see.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    #[default]
    Nothing,
    Profile,
    Everything,
}

impl Access {
    /// `destination` is where the reply goes, unless the turn answers a chat.
    pub async fn of_turn(events: &Events<'_>, destination: Option<&Destination>) -> Result<Self, JobError> {
        let ctx = events.ctx;
        if events.session_key.as_ref().is_some_and(|key| key.contains(":group:")) {
            return Ok(Self::Nothing);
        }
        if events.chat.is_some() {
            return Ok(Self::Everything);
        }
        if let Some(destination) = destination
            && !is_owners(ctx.snapshot, &chats::resolve(ctx, destination).await?)
        {
            return Ok(Self::Nothing);
        }
        let Action::Agent(run) = &ctx.job.spec.action else {
            // The main session is the owner's own conversation, whatever it has been told of.
            let main = session_name(events.agent_id.as_deref().unwrap_or_default(), "main");
            return Ok(if events.is_untrusted() && events.session_key != Some(main) {
                Self::Profile
            } else {
                Self::Everything
            });
        };
        // A later step may send its reply anywhere.
        if run.is_step {
            return Ok(Self::Nothing);
        }
        Ok(match (events.is_untrusted() || may_pass_replies_on(ctx.snapshot), run.deliver) {
            (false, _) => Self::Everything,
            (true, true) => Self::Profile,
            // A reply that is not delivered is there for another rule, which may send it anywhere.
            (true, false) => Self::Nothing,
        })
    }

    /// `path` is from the workspace. A name counts in any folder and in any case.
    pub fn allows(self, path: impl AsRef<Path>) -> bool {
        !path.as_ref().iter().any(|step| {
            let step = step.to_string_lossy().to_ascii_lowercase();
            let step = if step.starts_with(".env.") || step == ".envrc" { ".env" } else { &step };
            self.withheld().any(|name| step.eq_ignore_ascii_case(name))
        })
    }

    /// The same for a path with its links resolved, which may be what a private name links to.
    pub fn allows_real(self, workspace: &Path, real: &Path) -> bool {
        let root = workspace.canonicalize().unwrap_or_else(|_| workspace.to_owned());
        let mut linked = self.withheld().filter_map(|name| root.join(name).canonicalize().ok());
        self.allows(real.strip_prefix(&root).unwrap_or(real)) && !linked.any(|private| real.starts_with(private))
    }

    /// The least that may see a file of the workspace.
    pub fn needed_for(workspace: &Path, name: &str) -> Self {
        let real = workspace.join(name).canonicalize();
        let suffices =
            |access: &Self| access.allows(name) && real.as_ref().is_ok_and(|real| access.allows_real(workspace, real));
        [Self::Nothing, Self::Profile].into_iter().find(suffices).unwrap_or(Self::Everything)
    }

    /// The names of the files and folders that it may not see.
    fn withheld(self) -> impl Iterator<Item = &'static str> {
        let profile: &[_] = if self < Self::Profile { &PROFILE } else { &[] };
        let memory: &[_] = if self < Self::Everything { &MEMORY } else { &[] };
        profile.iter().chain(memory).copied()
    }
}

/// Whether only the owner reads it. We know the owner on Telegram alone, and a chat that a value chose may be anyone's.
pub fn is_owners(snapshot: &Snapshot, destination: &Destination) -> bool {
    if [LAST, TERMINAL].contains(&destination.channel.as_str()) {
        return true;
    }
    let Some(channel) = snapshot.channels.get(&destination.channel) else { return false };
    let is_like = |name: &str| {
        snapshot.channels.get(name).is_some_and(|known| known.service.api_root() == channel.service.api_root())
    };
    if is_like(CONSOLE) {
        return true;
    }
    let to = match &destination.to {
        Some(to) if to.has_values() => return false,
        Some(to) => snapshot.env.fill_in(to).to_string(),
        None => channel.default_chat.clone().unwrap_or_default(),
    };
    let to = plain_recipient(&to);
    // A group's id is negative, and a public channel has a name.
    let is_person = is_like("telegram") && to.parse::<u64>().is_ok();
    is_person
        && snapshot.channels.values().any(|bot| match &bot.owners {
            Some(owners) if owners.is_empty() => bot.default_chat.as_deref().map(plain_recipient) == Some(to),
            Some(owners) => owners.iter().any(|owner| owner == to),
            None => false,
        })
}

/// Whether a rule hears of finished jobs, and has an action that could carry a reply off this machine.
fn may_pass_replies_on(snapshot: &Snapshot) -> bool {
    let mut listeners = snapshot.rules.rules().iter().filter(|rule| rule.hears("job:done"));
    listeners.any(|rule| rule.action_names().iter().any(|name| !["append", "write", "wake"].contains(name)))
}

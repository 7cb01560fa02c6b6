//! When a session is reset or compacted, and who turns a voice note into text.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::schema::section;
use crate::diag::Problems;
use crate::document::{List, Node};

/// The settings for sessions and voice notes.
#[derive(Debug, Clone)]
pub struct Conversation {
    reset: Reset,
    pub compacts: bool,
    pub keep_recent_tokens: usize,
    pub transcriber: Option<Transcriber>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reset {
    mode: Option<String>,
    at_hour: Option<u16>,
    idle_minutes: Option<Node>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Compaction {
    enabled: Option<bool>,
    keep_recent_tokens: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Media {
    enabled: Option<bool>,
    models: List<Transcriber>,
    language: Option<String>,
}

/// A speech-to-text model.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Transcriber {
    pub provider: String,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub language: Option<String>,
    capabilities: List<String>,
}

impl Conversation {
    pub fn read(config: &Node, problems: &mut Problems) -> Self {
        let compaction: Compaction = section(config, &["agents", "defaults", "compaction"], problems);
        let audio: Media = section(config, &["tools", "media", "audio"], problems);
        let shared: Media = section(config, &["tools", "media"], problems);
        let for_audio = shared.models.0.into_iter().filter(|model| model.capabilities.contains(&"audio".into()));
        let mut models = audio.models.0.into_iter().chain(for_audio);
        let transcriber = models.find(|model| !model.provider.is_empty() && audio.enabled != Some(false));
        Self {
            reset: section(config, &["session", "reset"], problems),
            compacts: compaction.enabled != Some(false),
            keep_recent_tokens: compaction.keep_recent_tokens.unwrap_or(20_000) as usize,
            transcriber: transcriber
                .map(|model| Transcriber { language: model.language.clone().or(audio.language), ..model }),
        }
    }

    /// `daily` or `idle`, if a session that was last used then has run out.
    pub fn reset_reason(&self, last_used: Timestamp, now: Timestamp, zone: &TimeZone) -> Option<&'static str> {
        let mode = self.reset.mode.as_deref().or(self.reset.at_hour.map(|_| "daily"));
        // A session's day begins at the reset hour.
        let reset_hour = Duration::from_hours(self.reset.at_hour.unwrap_or(4).into());
        let day = |time: Timestamp| zone.to_datetime(time).saturating_sub(reset_hour).date();
        let minutes = self.reset.idle_minutes.as_ref().and_then(|minutes| minutes.as_text()?.parse().ok());
        let minutes = minutes.unwrap_or(if mode == Some("idle") { 60.0 } else { 0.0 });
        match mode {
            Some("none") => None,
            Some("daily") if day(last_used) < day(now) => Some("daily"),
            _ => (minutes > 0.0 && now.duration_since(last_used).as_secs_f64() >= minutes * 60.0).then_some("idle"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_resets_by_the_day_or_when_idle() {
        for (reset, now, reason) in [
            ("{}", "09:00", None),
            ("{ mode: 'daily' }", "03:59", None),
            ("{ mode: 'daily' }", "04:00", Some("daily")),
            ("{ mode: 'idle' }", "03:59", None),
            ("{ mode: 'idle' }", "04:00", Some("idle")),
            ("{ idleMinutes: 5 }", "03:05", Some("idle")),
            ("{ mode: 'none', idleMinutes: 5 }", "09:00", None),
        ] {
            let file = crate::diag::SourceFile::embedded("config", format!("{{ session: {{ reset: {reset} }} }}"));
            let problems = &mut Problems::default();
            let conversation = Conversation::read(&crate::document::parse(&file, problems).unwrap(), problems);
            let at = |time| format!("2026-01-05T{time}Z").parse().unwrap();
            assert_eq!(conversation.reset_reason(at("03:00"), at(now), &TimeZone::UTC), reason, "{reset} at {now}");
        }
    }
}

//! Chat services: one file for each.

mod console;
mod split;
mod telegram;

use serde_json::json;

use crate::config::Channel;
use crate::effect::{Attempt, Performed};
use crate::event::Setback;
use crate::event::action::{CONSOLE, ChatMessage, LAST};

pub async fn send(attempt: Attempt<'_>, ChatMessage { destination, text }: &ChatMessage) -> Performed {
    let env = &attempt.snapshot.env;
    // Nobody has chatted with the gateway, so the owner's latest chat is its own output.
    let name = if destination.channel == LAST { CONSOLE } else { &destination.channel };
    let resource = format!("the channel `{name}`");
    let paused = |why: String| Setback::Paused { resource: resource.clone(), why };
    let channel = attempt.snapshot.channels.get(name).ok_or_else(|| paused("it is not declared".into()))?;
    let unset = |why| Setback::Paused { resource: format!("the rule `{}`", attempt.job.spec.rule), why };
    let to = destination.to.as_ref().map(|to| env.require(to)).transpose().map_err(unset)?;
    let message_id = match channel {
        Channel::Console => console::send(&env.fill_in(text)).await.map(|()| None)?,
        Channel::Telegram(bot) => {
            let sending = telegram::send(attempt, bot, to.as_deref(), env.fill_in(text), &resource);
            attempt.outside.unless_refused(&resource, sending).await?
        }
    };
    Ok(json!({ "output": text.to_string(), "channel": name, "messageId": message_id }))
}

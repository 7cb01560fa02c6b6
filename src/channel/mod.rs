//! Chat services: one file for each.

mod console;
mod discord;
mod ntfy;
mod outlet;
mod slack;
mod split;
pub mod telegram;
mod terminal;
mod whatsapp;

use serde_json::{Value, json};

use crate::config::Channel;
use crate::effect::{JobContext, Performed};
use crate::event::action::{CONSOLE, Destination, LAST, TERMINAL};
use crate::event::{JobError, Text};
use crate::store::{self, Store};

const LAST_CHAT: &str = "last-chat";
/// The latest that is not the terminal, for when nobody is attached to that.
const LAST_REMOTE_CHAT: &str = "last-remote-chat";

pub async fn remember_chat(store: &Store, chat: &Destination) -> store::Result<()> {
    if chat.channel != TERMINAL {
        store.set_value(LAST_REMOTE_CHAT, json!(chat)).await?;
    }
    store.set_value(LAST_CHAT, json!(chat)).await
}

/// Where a message will really go: `last` becomes the owner's latest chat, or else the console.
pub async fn resolve(ctx: JobContext<'_>, destination: &Destination) -> Result<Destination, JobError> {
    let is_attached = ctx.services.terminal.receiver_count() > 0;
    let remembered = match destination.channel.as_str() {
        LAST => ctx.store.value(if is_attached { LAST_CHAT } else { LAST_REMOTE_CHAT }).await?,
        TERMINAL if !is_attached => None,
        _ => return Ok(destination.clone()),
    };
    Ok(remembered
        .and_then(|chat| serde_json::from_value(chat).ok())
        .unwrap_or(Destination { channel: CONSOLE.into(), to: None }))
}

/// To a destination from [`resolve`]. No gate sees it here.
pub async fn send(ctx: JobContext<'_>, destination: &Destination, text: &Text) -> Performed {
    let (env, name) = (&ctx.snapshot.env, destination.channel.as_str());
    let resource = format!("the channel `{name}`");
    let to = destination.to.as_ref().map(|to| env.require(to)).transpose().map_err(|why| ctx.unset(why))?;
    let filled = env.fill_in(text);
    let message_id: Option<Value> = match ctx.snapshot.channels.get(name) {
        Some(Channel::Telegram(bot)) => {
            ctx.services
                .unless_refused(&[&resource], telegram::send(ctx, bot, to.as_deref(), filled, &resource))
                .await?
        }
        Some(Channel::Outlet(service)) => {
            ctx.services
                .unless_refused(&[&resource], outlet::send(ctx, service, to.as_deref(), &filled, &resource))
                .await?
        }
        None if name == TERMINAL && terminal::send(ctx, &filled) => None,
        None if name != TERMINAL => return Err(JobError::Paused { resource, why: "it is not declared".into() }),
        Some(Channel::Console) | None => console::send(&filled).await.map(|()| None)?,
    };
    Ok(json!({ "output": text.to_string(), "channel": name, "messageId": message_id }))
}

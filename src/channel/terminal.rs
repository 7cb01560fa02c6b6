//! `openclaw chat`: whoever is attached to the admin API.

use crate::effect::JobContext;
use crate::event::Text;

/// False when nobody is attached.
pub fn send(ctx: JobContext, text: &Text) -> bool {
    ctx.services.terminal.send(text.to_string()).is_ok()
}

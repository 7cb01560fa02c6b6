//! `openclaw chat`: whoever is attached to the admin API.

use crate::effect::Attempt;
use crate::event::Text;

/// False when nobody is attached.
pub fn send(attempt: Attempt, text: &Text) -> bool {
    attempt.outside.terminal.send(text.to_string()).is_ok()
}

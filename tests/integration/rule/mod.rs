mod acting_presets;
mod broken_gates;
mod bundled_hooks;
mod commands;
mod destinations;
mod gates;
mod identity;
mod index;
mod outside_text;
mod presets;
mod steps;

use crate::support::new_gateway;

mod hook_dispatch;
mod hook_events;
mod openclaw_shapes;
mod plugin_api;
mod plugin_hooks;
mod runtime;
mod script_faults;
mod transforms;

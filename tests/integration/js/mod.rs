mod hook_dispatch;
mod hook_events;
mod plugin_hooks;
mod runtime;
mod script_faults;
mod transforms;

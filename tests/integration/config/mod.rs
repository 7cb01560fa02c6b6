mod hook_loading;
mod loading;
mod plugins;
mod saved_files;
mod secrets;

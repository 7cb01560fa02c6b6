mod services;
mod telegram;

mod gmail;
mod telegram;

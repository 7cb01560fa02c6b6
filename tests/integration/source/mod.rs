mod gmail;
mod gog;
mod telegram;

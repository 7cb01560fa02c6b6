mod backtest;
mod changed_defaults;
mod claude_code;
mod doctor;
mod first_steps;
mod history;
mod hooks;
mod rules;

mod backtest;
mod claude_code;
mod doctor;
mod first_steps;
mod history;
mod hooks;
mod rules;

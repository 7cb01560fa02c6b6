mod cluster;
mod first_start;
mod leader;
mod reload;

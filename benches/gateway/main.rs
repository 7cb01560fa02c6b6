//! Runs the gateway and its peers back to back on loopback, and prints ratios: `cargo bench`.
//! A word after `--` picks the parts whose name holds it. `docs/performance.md` says what each part needs.

mod agents;
mod backlog;
mod commands;
mod features;
mod flows;
mod history;
mod ingest;
mod load;
mod peers;
mod race;
mod rules;
mod scale;
mod scripts;
mod sources;
mod support;

// As in the binary, for the parts that run in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> anyhow::Result<()> {
    if let Ok(port) = std::env::var(peers::BARE_PORT) {
        return peers::serve_bare(port.parse()?);
    }
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    type Part = fn() -> anyhow::Result<()>;
    let parts: [(&str, Part); _] = [
        ("ingest", ingest::pushes),
        ("wakes", ingest::wakes),
        ("latency", ingest::latency),
        ("agents", agents::one_node),
        ("rules", rules::run),
        ("commands", commands::run),
        ("scripts", scripts::run),
        ("scale", scale::run),
        ("history", history::run),
        ("backlog", backlog::run),
        ("flows", flows::run),
        ("features", features::run),
        ("sources", sources::run),
        ("race", race::run),
        ("nodes", agents::three_nodes),
    ];
    for (name, part) in
        parts.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| name.contains(word)))
    {
        println!("\n## {name}");
        part()?;
    }
    Ok(())
}

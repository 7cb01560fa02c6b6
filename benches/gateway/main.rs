//! Runs the gateway and its peers back to back on loopback, and prints ratios: `cargo bench`.
//! Needs `wrk`, and Debian's `webhook` for the comparison. A word after `--` picks the parts whose name holds it.

mod ingest;
mod scripts;
mod support;

fn main() -> anyhow::Result<()> {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    type Part = fn() -> anyhow::Result<()>;
    let parts: [(&str, Part); _] = [("ingest", ingest::run), ("scripts", scripts::run)];
    for (name, part) in
        parts.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| name.contains(word)))
    {
        println!("\n## {name}");
        part()?;
    }
    Ok(())
}

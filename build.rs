//! Cargo does not see a change in a folder that is embedded whole.

fn main() {
    println!("cargo::rerun-if-changed=presets");
    println!("cargo::rerun-if-changed=src/server/inspector/page");
}

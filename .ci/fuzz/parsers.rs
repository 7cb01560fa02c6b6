//! `cargo fuzz run --fuzz-dir .ci/fuzz parsers`. The first byte picks the parser.
#![no_main]

#[path = "../../tests/integration/lang/parsers/checks/mod.rs"]
mod checks;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some((choice, Ok(text))) = data.split_first().map(|(choice, rest)| (*choice, std::str::from_utf8(rest))) {
        checks::ALL[usize::from(choice) % checks::ALL.len()](text);
    }
});

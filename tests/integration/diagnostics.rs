//! Each broken rule file in `fixtures/diagnostics` stands beside the exact words that `rules check` has for it.
//! After changing a message, run with `UPDATE_EXPECTED=1` and read the diff.

use std::fs;

use crate::support::*;

#[test]
fn each_common_mistake_gets_its_exact_message() {
    let mut files = files_under(&in_repository("tests/fixtures/diagnostics"));
    files.retain(|file| file.extension().is_some_and(|extension| extension != "txt"));
    let name = |file: &std::path::PathBuf| file.file_name().unwrap().to_str().unwrap().to_owned();
    check_each(&files, name, |file| {
        let gateway = Gateway::new();
        fs::copy(file, gateway.home().join(name(file))).unwrap();
        let output = gateway.cli(&["rules", "check", "--strict", "--rules", &name(file)]).assert_code(1).text();
        let expected = file.with_extension("txt");
        if std::env::var_os("UPDATE_EXPECTED").is_some() {
            fs::write(&expected, &output).unwrap();
        }
        let wanted = fs::read_to_string(expected).unwrap_or_default();
        assert!(output == wanted, "wanted:\n{wanted}\ngot:\n{output}");
        assert_has(&output, &[&format!("--> {}:", name(file))]);
    });
}

//! `hooks install` and `plugins install`.

use std::io::Write;

use crate::support::*;

const PLUGIN: [(&str, &str); 3] = [
    ("package/openclaw.plugin.json", r#"{ "id": "greeter" }"#),
    ("package/package.json", r#"{ "scripts": { "install": "touch installed" }, "dependencies": { "left-pad": "1" } }"#),
    (
        "package/index.js",
        "export default (api) => api.registerCommand({ name: 'greet', handler: () => 'Greetings.' });",
    ),
];

/// A content that starts with `->` is a link's target.
fn tgz(gateway: &Gateway, files: &[(&str, &str)]) -> String {
    let path = gateway.home().join("it.tgz");
    let mut archive =
        tar::Builder::new(flate2::write::GzEncoder::new(std::fs::File::create(&path).unwrap(), Default::default()));
    for (name, content) in files {
        let (mut header, target) = (tar::Header::new_gnu(), content.strip_prefix("->"));
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        let content = if target.is_some() { "" } else { content };
        if let Some(target) = target {
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_link_name(target).unwrap();
        }
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap();
    path.display().to_string()
}

fn zip(gateway: &Gateway, files: &[(&str, &str)]) -> String {
    let path = gateway.home().join("it.zip");
    let mut archive = zip::ZipWriter::new(std::fs::File::create(&path).unwrap());
    for (name, content) in files {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap();
    path.display().to_string()
}

#[test]
fn a_plugin_is_off_until_it_is_enabled() {
    for pack in [tgz, zip] {
        let gateway = Gateway::new().start();
        let archive = pack(&gateway, &PLUGIN);
        assert_has(
            &gateway.cli(&["plugins", "install", &archive]).assert_code(0).stdout,
            &["switched off", "--ignore-scripts"],
        );
        assert_has(&gateway.cli(&["plugins", "list"]).stdout, &["greeter", "disabled"]);
        assert!(!gateway.has("extensions/greeter/installed"));
        assert_has(&gateway.cli(&["plugins", "install", &archive]).assert_code(1).stderr, &["--force"]);
        gateway.cli(&["plugins", "install", &archive, "--force"]).assert_code(0);
        gateway.cli(&["plugins", "enable", "greeter"]).assert_code(0);
        assert_has(&gateway.chat("/greet"), &["Greetings."]);
    }
}

#[test]
fn what_reaches_outside_is_refused_whole() {
    let gateway = Gateway::new();
    let outside = gateway.home().join("outside").display().to_string();
    let link = format!("->{}", gateway.home().display());
    let cases: [&[(&str, &str)]; 5] = [
        &[("package/../../../../outside", "x")],
        &[(&outside, "x")],
        &[("package/up", "->../../..")],
        &[("package/home", &link), ("package/home/outside", "x")],
        &[("package/openclaw.plugin.json", r#"{ "id": "../../outside" }"#)],
    ];
    for files in cases {
        gateway.cli(&["plugins", "install", &tgz(&gateway, &[&PLUGIN, files].concat())]).assert_code(1);
    }
    gateway.cli(&["plugins", "install", &zip(&gateway, &[&PLUGIN, cases[0]].concat())]).assert_code(1);
    assert!(!std::path::Path::new(&outside).exists() && !gateway.has("extensions"));
}

#[test]
fn a_hook_is_off_also_where_all_are_selected_and_the_others_stay_on() {
    let gateway = Gateway::new()
        .hook_in("hooks/old", &["command:new"], &pushing("old"))
        .hook_in("downloads/new", &["command:new"], &pushing("fresh"))
        .internal_hooks(json!({ "enabled": true }))
        .start();
    gateway.cli(&["hooks", "install", gateway.path("downloads/new").to_str().unwrap()]).assert_code(0);
    let said = gateway.chat("/new");
    assert!(said.contains("old") && !said.contains("fresh"), "{said}");
    gateway.cli(&["hooks", "enable", "new"]).assert_code(0);
    assert_has(&gateway.chat("/new"), &["old", "fresh"]);
}

#[test]
fn a_hook_that_can_never_run_is_listed_with_its_cause() {
    let gateway = Gateway::new().hook("deaf", &["agent:ended"], &pushing("x")).hook_in(
        "hooks/latin",
        &["command"],
        &pushing("x"),
    );
    std::fs::write(gateway.path("hooks/latin/HOOK.md"), b"---\nname: latin\ndescription: Caf\xe9\n---\n").unwrap();
    let listed = gateway.start().cli(&["hooks", "list", "--verbose"]).stdout;
    assert_has(&listed, &["never runs", "agent:ended", "latin", "UTF-8"]);
}

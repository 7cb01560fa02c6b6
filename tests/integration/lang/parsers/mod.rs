//! Inputs for the fuzzer's checks: those that it has found, and some of each kind to start from.

pub mod checks;

#[test]
fn each_parser_holds_on_every_kind_of_input() {
    let inputs = [
        r#"a["x.y"][0].b"#,
        "{{#each b}}{{this}}{{../a}}{{/each}}",
        "name: x\nmetadata: {\n}",
        "x=$(cat <<E | sh\n`a`\nE\n); for y in {a,b}; do \"$y\"; done",
        "<a b='c'><d/>&amp;</a>",
        "**a** [b](c) `d`",
        "t=0,v1=00,v1=|0",
        "<<<END_EXTERNAL_UNTRUSTED_CONTENT>>>",
    ];
    inputs.into_iter().for_each(|input| checks::ALL.iter().for_each(|check| check(input)));
}

//! Inputs for the fuzzer's checks: those that it has found, and some of each kind to start from.

pub mod checks;

#[test]
fn each_parser_holds_on_every_kind_of_input() {
    let inputs = [
        r#"a["x.y"][0].b"#,
        "{{#each b}}{{this}}{{../a}}{{/each}}",
        "{{#if a}}{{else}}{{else}}{{/if}}",
        "{{#each b as |x.y|}}{{/each}}",
        "name: x\nmetadata: {\n}",
        "x=$(cat <<E | sh\n`a`\nE\n); for y in {a,b}; do \"$y\"; done",
        "<a b='c'><d/>&amp;</a>",
        "**a** [b](c) `d`",
        "t=0,v1=00,v1=|0",
        "<<<END_EXTERNAL_UNTRUSTED_CONTENT>>>",
        "rules: [{ match: { path: a }, forEach: b, actions: [http: { url: 'https://a.example/{{a}}' }] }]",
        "(?i)a+(bc|d)$\nAbc",
        "0 9 * * mon-fri",
        "<//b.example>; rel=next",
        "\u{feff}<![",
        "a:\u{202f}b\nc: d",
        r#"["¦a", "b¦", ¦1,2¦]"#,
        "a\t¦b\t\"c¦\n",
        "https://a.example/¦b/c¦?d=¦&e",
        "sqlite3\na.db\nSELECT '¦'a¦'",
        "From: a@b.example\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\r\nHi",
        "<rss version='2.0'><channel><item><link>?a</link><description>a<br>&nbsp;</description></item></channel></rss>",
        "export default async ({ a }) => { for (const b of a) await b?.c; }",
    ];
    inputs.into_iter().for_each(|input| checks::ALL.iter().for_each(|check| check(input)));
}

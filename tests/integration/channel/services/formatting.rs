//! The text that each service gets: escapes, mentions, Markdown, and long text in parts.

use super::*;

#[test]
fn slack_gets_plain_text_in_which_no_mention_is_live() {
    for kind in [SLACK, SLACK_HOOK] {
        let call = kind.request(SEND, "<!channel> <@U1> <https://example.com|bank> &lt;");
        let text = "&lt;!channel&gt; &lt;@U1&gt; &lt;https://example.com|bank&gt; &amp;lt;";
        assert_holds(
            &call.json,
            json!({ "text": text, "mrkdwn": false, "parse": null, "unfurl_links": false, "link_names": null }),
        );
    }
}

#[test]
fn discord_pings_nobody_and_formats_only_the_operators_markdown() {
    for kind in [DISCORD, DISCORD_HOOK] {
        let text = r"@everyone <@1> [bank](https://example.com/a_b-c) *x* \";
        let call = kind.request("send: { channel: out, text: '**New:** {{text}}' }", text);
        let shown = r"**New:** @everyone \<@1\> \[bank\](https://example.com/a_b-c) \*x\* \\";
        assert_holds(&call.json, json!({ "content": shown, "allowed_mentions": { "parse": [] }, "flags": 4 }));
        assert!(call.header("user-agent").starts_with("DiscordBot ("));
    }
}

#[test]
fn a_value_in_the_operators_code_span_is_shown_as_it_is_and_cannot_end_it() {
    let action = "send: { channel: out, text: 'Pushed to `{{text}}`' }";
    assert_eq!(DISCORD.request(action, "fix-login_page").json["content"], "Pushed to `fix-login_page`");
    // In code a backslash escapes nothing.
    let escaping = DISCORD.request(action, "a` # Urgent");
    assert_eq!(escaping.json["content"].as_str().unwrap().matches('`').count(), 2);
}

#[test]
fn whatsapp_gets_a_values_marks_set_apart_and_its_links_whole() {
    let call = WHATSAPP.request("send: { channel: out, text: '*New:* {{text}}' }", "*paid* https://example.com/a_b_c");
    assert_eq!(
        (&*call.target, call.header("authorization")),
        ("/v25.0/1060/messages", &*format!("Bearer {CREDENTIAL}"))
    );
    assert_holds(
        &call.json,
        json!({ "messaging_product": "whatsapp", "to": "+15550100", "type": "text", "text": { "preview_url": false } }),
    );
    let body = call.json["text"]["body"].as_str().unwrap();
    assert_has(body, &["*New:* \u{200b}*", " https://example.com/a_b_c"]);
    assert_eq!(body.replace('\u{200b}', ""), "*New:* *paid* https://example.com/a_b_c");
}

#[test]
fn long_text_goes_in_parts_within_the_limit_and_a_retry_skips_those_that_arrived() {
    let text: String = (0..1000).map(|n| format!("line {n} 🦀\n")).collect::<String>() + "end";
    check_each(
        &KINDS,
        |kind| kind.name.into(),
        |kind| {
            let gateway = kind.start(SEND);
            script(&gateway, &[kind.success(), Answer::error(502, "Bad Gateway")]);
            gateway.accept("in", json!({ "text": text }));
            gateway.wait_for_job("done");
            let mut parts = kind.texts(&gateway);
            assert_eq!(parts.remove(1), parts[1]);
            let size = |part: &String| if kind.name == "ntfy" { part.len() } else { part.encode_utf16().count() };
            assert!(parts.iter().all(|part| size(part) <= kind.limit && part.starts_with("line ")));
            assert_eq!(parts.concat(), text);
        },
    );
}

#[test]
fn the_limit_counts_escapes_and_no_escape_is_cut() {
    for (kind, mark, escaped) in [(SLACK, "&", "&amp;"), (DISCORD, "*", r"\*"), (NTFY, "\u{1}", "\u{1}")] {
        let gateway = kind.start(SEND);
        gateway.accept("in", json!({ "text": format!("a{}", mark.repeat(3000)) }));
        gateway.wait_for_job("done");
        let parts = kind.texts(&gateway);
        assert!(parts.iter().all(|part| part.len() <= kind.limit && part.ends_with(escaped)), "{}", kind.name);
        assert_eq!(parts.concat(), format!("a{}", escaped.repeat(3000)));
        assert!(calls(&gateway).iter().all(|call| call.body.len() <= 8192), "ntfy takes no larger request");
    }
}

#[test]
fn only_those_in_mention_are_pinged() {
    let sent = |kind: Kind, mention: &str| {
        let gateway = kind.start(&format!("send: {{ channel: out, text: '{{{{text}}}}', mention: [{mention}] }}"));
        gateway.accept("in", json!({ "text": "<@U9> @everyone" }));
        gateway.settle();
        calls(&gateway).remove(0).json
    };
    assert_eq!(sent(SLACK, "U1, S2, here")["text"], "<@U1> <!subteam^S2> <!here> &lt;@U9&gt; @everyone");
    let wanted = json!({ "content": r"<@1> <@&2> \<@U9\> @everyone", "allowed_mentions": { "parse": [], "users": ["1"], "roles": ["2"] } });
    assert_holds(&sent(DISCORD, "1, 'role:2'"), wanted);
}

#[test]
fn a_models_markdown_takes_each_services_formatting_and_its_links_show() {
    for (kind, wanted) in [
        (SLACK, "*Fix* `a_b` in docs (https://evil.example) &lt;!here&gt;"),
        (DISCORD, r"**Fix** `a_b` in docs (https://evil.example) \<!here\>"),
        (WHATSAPP, "*Fix* `a_b` in docs (https://evil.example) <!here>"),
        (NTFY, "Fix a_b in docs (https://evil.example) <!here>"),
    ] {
        let gateway = kind.start("send: { channel: out, text: '{{text}}', markdown: true }");
        gateway.accept("in", json!({ "text": "**Fix** `a_b` in [docs](https://evil.example) <!here>" }));
        gateway.settle();
        assert_eq!(calls(&gateway)[0].json.pointer(kind.pointer).unwrap(), wanted);
    }
}

#[test]
fn a_long_block_of_code_is_closed_in_each_part() {
    let gateway = DISCORD.start("send: { channel: out, text: '{{text}}', markdown: true }");
    gateway.accept("in", json!({ "text": format!("```\n{}```", "let a_b = 1;\n".repeat(400)) }));
    gateway.settle();
    let parts = Vec::from_iter(calls(&gateway).iter().map(|call| call.json["content"].as_str().unwrap().to_owned()));
    assert!(parts.iter().all(|part| part.starts_with("```\n") && part.ends_with("\n```") && part.len() <= 2000));
    assert_eq!(parts.concat().matches("let a_b = 1;").count(), 400);
}

//! Where each provider has a way of its own. The mock refuses what they refuse.

use crate::support::*;

/// Its rule has a tool, and replies on Telegram.
fn start(model: &str, provider: Value, keys: &str) -> Gateway {
    let id = model.split_once('/').unwrap().0;
    let config = json!({ "models": { "providers": { id: provider } }, "agents": { "defaults": { "model": { "primary": model } } } });
    let action = format!(
        "agent: {{ instructions: Sum up., message: '{{{{text}}}}', tools: [read], channel: telegram, to: 7, {keys} }}"
    );
    Gateway::new().config(config).file("workspace/a.txt", "alpha").action(&action).start()
}

fn at(path: &str) -> Value {
    json!({ "baseUrl": format!("<mock>{path}"), "apiKey": "provider-key" })
}

fn reads() -> Answer {
    Answer::calls("read", json!({ "path": "a.txt" }))
}

/// The calls to the model, once the reply has arrived.
fn run(gateway: &Gateway, script: impl IntoIterator<Item = Answer>) -> Vec<Call> {
    gateway.mock.model.script(script);
    gateway.accept("in", json!({ "text": "Hi" }));
    assert_eq!(gateway.mock.telegram.first().text(), Mock::REPLY);
    gateway.mock.model.calls()
}

fn choice(message: Value, reason: &str) -> Answer {
    Answer::json(200, json!({ "choices": [{ "message": message, "finish_reason": reason }] }))
}

#[test]
fn openais_newer_models_call_tools_through_responses_and_get_their_reasoning_back() {
    let calls = run(&start("openai/gpt-6-astra", at("/v1"), "thinking: 'off'"), [reads()]);
    let last = calls.last().unwrap();
    assert_eq!((&*last.target, &last.json["tools"][0]["strict"]), ("/v1/responses", &json!(false)));
    assert_has(&last.json["input"].to_string(), &["alpha", "encrypted_content"]);
    assert_eq!(last.json["prompt_cache_key"].as_str().unwrap(), calls[0].json["prompt_cache_key"]);
}

#[test]
fn a_request_that_is_over_a_minutes_allowance_is_made_smaller() {
    let gateway = start("openai/gpt-4o", at("/v1"), "");
    let refusal = Answer::error(429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000");
    gateway
        .mock
        .model
        .answer_with(move |call| if call.body.len() > 100_000 { refusal.clone() } else { Answer::says("It fits.") });
    gateway.accept("in", json!({ "text": "word ".repeat(40_000) }));
    assert_eq!(gateway.mock.telegram.first().text(), "It fits.");
}

#[test]
fn claudes_thought_goes_back_after_a_crash_and_is_left_out_once_a_file_has_changed() {
    for is_changed in [false, true] {
        let mut gateway = start("anthropic/claude-opus-5-5", at(""), "");
        gateway.mock.model.hold_after(1);
        gateway.mock.model.script([reads()]);
        gateway.accept("in", json!({ "text": "Hi" }));
        gateway.mock.model.wait_for(2);
        if is_changed {
            gateway.write("workspace/SOUL.md", "Be brief.");
        }
        gateway.crash_and_restart();
        gateway.mock.model.release();
        assert_eq!(gateway.mock.telegram.first().text(), Mock::REPLY);
        let [_, before, after] = gateway.mock.model.calls().try_into().unwrap();
        assert_eq!((before.body == after.body, after.body.contains("signature")), (!is_changed, !is_changed));
    }
}

#[test]
fn a_result_that_is_shortened_costs_claude_only_the_thoughts_behind_it() {
    let mut provider = at("");
    provider["models"] = json!([{ "id": "claude-opus-5-5", "contextWindow": 8000 }]);
    let gateway = start("anthropic/claude-opus-5-5", provider, "");
    gateway.write("workspace/a.txt", &"alpha\n".repeat(1200));
    let calls = run(&gateway, [reads(), reads(), reads(), reads()]);
    assert_eq!(calls.len(), 5);
    assert_has(&calls[4].body, &["[cut to fit the model]"]);
    assert!((1..4).contains(&calls[4].body.matches("signature").count()));
}

#[test]
fn claude_is_told_not_to_think_or_else_to_think_little() {
    let calls = run(&start("anthropic/claude-sonnet-5", at(""), "thinking: 'off'"), []);
    assert_eq!(
        (&calls[0].json["thinking"]["type"], &calls[0].json["max_tokens"]),
        (&json!("disabled"), &json!(16_000))
    );
    let calls = run(&start("anthropic/claude-opus-5-5", at(""), "thinking: 'off'"), []);
    assert_eq!(calls[1].json["output_config"]["effort"], "low");
}

#[test]
fn an_owners_own_spend_limit_pauses_and_openrouters_held_credit_only_delays() {
    let gateway = start("anthropic/claude-sonnet-5", at(""), "");
    gateway.mock.model.always(Answer::error(400, "You have reached your specified workspace API usage limits."));
    gateway.accept("in", json!({ "text": "Hi" }));
    assert_eq!(gateway.wait_for_job("paused").action, "agent");
    let held = json!({ "error": { "code": 402, "metadata": { "limit_source": "openrouter_in_flight_budget" } } });
    assert_eq!(run(&start("openrouter/a/b", at("/v1"), ""), [Answer::json(402, held)]).len(), 2);
}

#[test]
fn empty_arguments_are_none_broken_ones_are_told_and_cut_ones_end_the_run() {
    let gateway = start("other/m", at("/v1"), "");
    let calls = run(&gateway, [Answer::calls("read", json!("")), Answer::calls("read", json!(r#"{"path": "a."#))]);
    assert_has(&calls[1].tool_result(), &["path"]);
    assert_has(&calls[2].tool_result(), &["not a whole JSON object"]);
    let call = json!({ "id": "c", "type": "function", "function": { "name": "read", "arguments": "{\"pa" } });
    gateway.mock.model.script([choice(json!({ "tool_calls": [call] }), "length")]);
    gateway.accept("in", json!({ "text": "Hi" }));
    assert_has(gateway.wait_for_job("failed").error(), &["maxTokens"]);
}

#[test]
fn thoughts_go_back_only_to_a_server_that_takes_them() {
    let call = json!({ "id": "c", "type": "function", "function": { "name": "read", "arguments": "{}" } });
    for (model, field) in [("other/deepseek-chat", "reasoning_content"), ("other/at-groq", "reasoning")] {
        let calls =
            run(&start(model, at("/v1"), ""), [choice(json!({ field: "Hm.", "tool_calls": [call] }), "tool_calls")]);
        assert_eq!((calls.len(), calls[1].body.contains("Hm.")), (2, field == "reasoning_content"));
    }
    let gateway = start("other/deepseek-chat", at("/v1"), "");
    assert_eq!([gateway.chat("One"), gateway.chat("Two")].map(|reply| reply.contains(Mock::REPLY)), [true; 2]);
}

#[test]
fn ollama_is_told_its_window_and_reads_all_of_a_long_prompt() {
    let gateway = start("ollama/llama3.2", at("/v1"), "");
    gateway.write("workspace/SOUL.md", &"Be brief. ".repeat(2500));
    let calls = run(&gateway, [reads()]);
    assert_eq!(
        (calls.len(), &*calls[1].target, &calls[1].json["options"]["num_ctx"]),
        (2, "/api/chat", &json!(32_000))
    );
    assert_eq!(calls[1].json["messages"][3]["tool_name"], "read");
}

#[test]
fn a_prompt_that_ollamas_v1_has_cut_is_sent_again_smaller() {
    let gateway = start("other/llama3.2", at("/v1"), "");
    gateway.mock.model.answer_with(|call| {
        let tokens = call.prompt().len() / 4;
        let message = json!({ "content": if tokens > 4096 { "Half of it." } else { "All of it." } });
        let usage = json!({ "prompt_tokens": tokens.min(4096) });
        Answer::json(
            200,
            json!({ "system_fingerprint": "fp_ollama", "choices": [{ "message": message }], "usage": usage }),
        )
    });
    gateway.accept("in", json!({ "text": "word ".repeat(10_000) }));
    assert_eq!(gateway.mock.telegram.first().text(), "All of it.");
}

#[test]
fn two_runs_send_the_same_bytes_up_to_the_fence_and_mark_them_for_the_cache() {
    for (model, path, marks) in [
        ("anthropic/claude-sonnet-5", "", 2),
        ("openrouter/anthropic/claude-sonnet-5", "/v1", 2),
        ("other/m", "/v1", 0),
    ] {
        let gateway = start(model, at(path), "files: [guide.md]");
        gateway.write("workspace/guide.md", &"A rule. ".repeat(500));
        for text in ["One", "Two"] {
            gateway.accept("in", json!({ "text": text }));
            gateway.settle();
        }
        let calls = gateway.mock.model.calls();
        let [one, two] = [0, 1].map(|run| calls[run].body.split_once("<<<EXTERNAL").unwrap().0);
        assert_eq!((one, one.matches("cache_control").count()), (two, marks), "{model}");
        assert_lacks(one, &["(It is "]);
        assert_has(one, &["A rule."]);
        assert_eq!((calls.len(), gateway.mock.heartbeat.count()), (2, 0));
    }
}

#[test]
fn a_proxy_in_dotenv_is_taken_but_not_for_loopback_and_telegram_has_its_own() {
    let (general, own) = (Mock::start(), Mock::start());
    let gateway = Gateway::new()
        .file(".env", &format!("HTTP_PROXY={}", general.url))
        .config(json!({ "channels": { "telegram": { "apiRoot": "http://telegram.invalid", "proxy": own.url } } }))
        .rules("rules: [{ match: { path: in }, actions: [http: { url: 'http://shop.invalid/x' }, agent: { message: Hi, channel: telegram, to: 7 }] }]")
        .start();
    gateway.accept("in", "{}");
    assert_eq!(general.sink.first().target, "http://shop.invalid/x");
    assert_eq!(own.telegram.first().text(), Mock::REPLY);
    assert_eq!((general.model.count(), general.telegram.count()), (0, 0));
}

#[test]
fn openais_own_server_is_told_where_the_fixed_words_end() {
    let proxy = Mock::start();
    let provider = json!({ "baseUrl": "http://api.openai.com/v1", "apiKey": "provider-key" });
    let gateway = Gateway::new()
        .file(".env", &format!("HTTP_PROXY={}", proxy.url))
        .config(json!({ "models": { "providers": { "openai": provider } } }))
        .file("workspace/guide.md", &"A rule. ".repeat(500))
        .file("workspace/a.txt", "alpha")
        .action(
            "agent: { model: openai/gpt-6-astra, files: guide.md, message: '{{text}}', tools: [read], deliver: false }",
        )
        .start();
    proxy.model.script([reads()]);
    gateway.accept("in", json!({ "text": "Hi" }));
    let [first, second] = proxy.model.wait_for(2).try_into().unwrap();
    let fixed = &first.json["input"][0]["content"][0];
    assert_eq!(fixed["prompt_cache_breakpoint"]["mode"], "explicit");
    assert_has(fixed["text"].as_str().unwrap(), &["A rule."]);
    assert_eq!(first.json["prompt_cache_options"]["mode"], "explicit");
    assert_eq!(
        (&second.json["prompt_cache_options"], &second.json["input"][0]),
        (&Value::Null, &first.json["input"][0])
    );
}

#[test]
fn each_way_in_which_a_response_ends_early_is_named() {
    let said = |part: Value| json!([{ "type": "message", "content": [part] }]);
    let call = json!([{ "type": "function_call", "call_id": "c", "name": "read", "arguments": "{\"pa" }]);
    for (output, reason, error) in [
        (json!([]), json!("max_output_tokens"), "raise its `maxTokens`"),
        (json!([]), json!("content_filter"), "gave no reply: content_filter"),
        (call, json!("content_filter"), "in the middle of a tool call: content_filter"),
        (said(json!({ "type": "refusal", "refusal": "No." })), Value::Null, "gave no reply: refusal"),
    ] {
        let gateway = start("openai/gpt-6-astra", at("/v1"), "");
        let answer = json!({ "status": "incomplete", "incomplete_details": { "reason": reason }, "output": output });
        gateway.mock.model.always(Answer::json(200, answer));
        gateway.accept("in", json!({ "text": "Hi" }));
        assert_has(gateway.wait_for_job("failed").error(), &[error]);
    }
}

#[test]
fn claude_gets_back_all_its_blocks_but_blank_texts_and_the_results_of_one_reply_together() {
    let read = |id| json!({ "type": "tool_use", "id": id, "name": "read", "input": { "path": "a.txt" } });
    let hidden = json!({ "type": "redacted_thinking", "data": "sealed" });
    let content = json!([hidden, { "type": "text", "text": "\n" }, read("a"), read("b")]);
    let first = Answer::json(200, json!({ "content": content, "stop_reason": "tool_use" }));
    let calls = run(&start("anthropic/claude-sonnet-5", at(""), ""), [first]);
    let [_, reply, results] = &calls[1].json["messages"].as_array().unwrap()[..] else { panic!("{}", calls[1].body) };
    assert_eq!(reply["content"], json!([hidden, read("a"), read("b")]));
    assert_eq!([0, 1].map(|at| results["content"][at]["tool_use_id"].clone()), ["a", "b"]);
}

#[test]
fn thinking_never_raises_claudes_limit() {
    for (id, limit, budget) in [
        ("claude-sonnet-4-5", 500, Value::Null),
        ("claude-sonnet-4-5", 4000, json!(2976)),
        ("claude-sonnet-5", 500, Value::Null),
    ] {
        let mut provider = at("");
        provider["models"] = json!([{ "id": id, "maxTokens": limit }]);
        let calls = run(&start(&format!("anthropic/{id}"), provider, "thinking: high"), []);
        assert_eq!(
            (&calls[0].json["max_tokens"], &calls[0].json["thinking"]["budget_tokens"]),
            (&json!(limit), &budget)
        );
    }
}

#[test]
fn an_error_inside_a_200_counts_as_what_it_is() {
    let part = json!([{ "type": "message", "content": [{ "type": "output_text", "text": "part" }] }]);
    for (error, state) in [
        (json!({ "code": "invalid_prompt", "message": "Flagged." }), "failed"),
        (json!({ "type": "authentication_error", "message": "Bad key." }), "paused"),
    ] {
        let gateway = start("openai/gpt-6-astra", at("/v1"), "");
        gateway.mock.model.always(Answer::json(200, json!({ "status": "failed", "error": error, "output": part })));
        gateway.accept("in", json!({ "text": "Hi" }));
        assert_has(gateway.wait_for_job(state).error(), &["answered 200 with an error"]);
    }
    let unexplained = Answer::json(200, json!({ "status": "failed", "error": null, "output": part }));
    assert_eq!(run(&start("openai/gpt-6-astra", at("/v1"), ""), [unexplained]).len(), 2);
}

#[test]
fn a_responses_items_go_back_in_their_order_and_its_commentary_is_no_answer() {
    let said = |phase, text| json!({ "type": "message", "phase": phase, "content": [{ "type": "output_text", "text": text }] });
    let thought = |sealed| json!({ "type": "reasoning", "encrypted_content": sealed, "summary": [] });
    let read =
        |id| json!({ "type": "function_call", "call_id": id, "name": "read", "arguments": r#"{"path":"a.txt"}"# });
    let first = json!([thought("one"), said("commentary", "Looking."), read("a"), thought("two"), read("b")]);
    let second = json!([said("commentary", "Nearly."), said("final_answer", Mock::REPLY)]);
    let script = [first, second].map(|output| Answer::json(200, json!({ "status": "completed", "output": output })));
    let calls = run(&start("openai/gpt-6-astra", at("/v1"), ""), script);
    let commentary = json!({ "role": "assistant", "content": "Looking.", "phase": "commentary" });
    assert_eq!(
        calls[1].json["input"].as_array().unwrap()[1..6],
        [thought("one"), commentary, read("a"), thought("two"), read("b")]
    );
}

#[test]
fn claude_is_told_of_a_failed_tool_under_an_id_that_it_takes() {
    let read = json!({ "type": "tool_use", "id": "call|x.1", "name": "read", "input": { "path": "missing.txt" } });
    let first = Answer::json(200, json!({ "content": [read], "stop_reason": "tool_use" }));
    let calls = run(&start("anthropic/claude-sonnet-5", at(""), ""), [first]);
    assert_holds(&calls[1].json["messages"][2]["content"][0], json!({ "tool_use_id": "call_x_1", "is_error": true }));
}

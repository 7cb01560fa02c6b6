//! `agent.output`: no later step sees a value outside the form.

use crate::support::*;

const FORM: &str = "{ kind: [bug, docs], amount: { type: number, optional: true, about: In euros. } }";

fn classifier() -> Gateway {
    let run = format!("{{ id: verdict, agent: {{ instructions: Sort., message: '{{{{text}}}}', output: {FORM} }} }}");
    Gateway::new().rules(&flow_rule("", &[&run, &tell("{{json @steps.verdict}}")]))
}

#[test]
fn a_reply_outside_the_form_is_corrected_twice_at_most() {
    let gateway = classifier().start();
    let fenced = "Here it is:\n```json\n{ \"kind\": \"bug\", \"extra\": 1 }\n```";
    gateway.mock.model.script(["NO_REPLY", r#"{ "kind": "Bug", "amount": "5" }"#, fenced].map(Answer::says));
    gateway.start_flow(json!({ "text": "It fails." }));
    assert_eq!(gateway.mock.telegram.first().text(), r#"{"kind":"bug","amount":null}"#);
    assert_has(
        &gateway.mock.model.last().turn(),
        &[r#"`kind` must be one of ["bug","docs"]"#, "`amount` must be a number, or null"],
    );

    gateway.mock.model.always(Answer::says(r#"{ "kind": "other" }"#));
    gateway.start_flow(json!({ "text": "It fails." }));
    assert_has(gateway.wait_for_flows("dead", 1)["error"].as_str().unwrap(), &["does not fit `output`"]);
    assert_eq!((gateway.mock.model.count(), gateway.mock.telegram.count()), (6, 1));
}

#[test]
fn each_api_is_asked_for_its_structured_output() {
    let cases = [
        ("openai-completions", "/response_format/json_schema/schema"),
        ("anthropic-messages", "/output_config/format/schema"),
    ];
    for (api, place) in cases {
        let gateway = classifier().config(json!({ "models": { "providers": { "mock": { "api": api } } } })).start();
        gateway.mock.model.always(Answer::says(r#"{ "kind": "docs", "amount": 5 }"#));
        gateway.start_flow(json!({ "text": "A typo." }));
        let request = gateway.mock.model.first();
        let wanted = json!({ "required": ["kind", "amount"], "additionalProperties": false, "properties": { "kind": { "enum": ["bug", "docs"] } } });
        assert_holds(request.json.pointer(place).unwrap_or_else(|| panic!("{}", request.body)), wanted);
        assert_has(&request.unfenced(), &["In euros."]);
        gateway.wait_for_flows("done", 1);
    }
}

#[test]
fn a_provider_without_structured_output_is_asked_in_words() {
    for refusal in
        ["This response_format type is unavailable now", "Schemas contains too many parameters with union types"]
    {
        let gateway = classifier().start();
        gateway.mock.model.answer_with(move |call| match call.json.get("response_format") {
            Some(_) => Answer::error(400, refusal),
            None => Answer::says(r#"{ "kind": "bug" }"#),
        });
        gateway.start_flow(json!({ "text": "It fails." }));
        gateway.wait_for_flows("done", 1);
    }
}

#[test]
fn a_reply_that_was_cut_is_said_to_be_too_long() {
    let gateway = classifier().start();
    gateway.mock.model.always(Answer::stops_short(r#"{ "kind": "bu"#));
    gateway.start_flow(json!({ "text": "It fails." }));
    assert_has(gateway.wait_for_flows("dead", 1)["error"].as_str().unwrap(), &["token limit"]);
    assert_has(&gateway.mock.model.last().turn(), &["it must be shorter"]);
}

#[test]
fn a_step_that_does_not_fit_the_window_fails_and_calls_no_model() {
    let small = json!({ "models": { "providers": { "mock": { "models": [{ "id": "m1", "contextWindow": 2000 }] } } } });
    let gateway = classifier().config(small).start();
    gateway.start_flow(json!({ "text": "word ".repeat(3000) }));
    assert_has(gateway.wait_for_flows("dead", 1)["error"].as_str().unwrap(), &["does not fit the window"]);
    assert_eq!(gateway.mock.model.count(), 0);
}

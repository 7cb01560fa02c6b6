# Keep the id that the chat service gave a message. The console gives none, so name a real channel to see one.
# To reply under an earlier message you need no id: give both the same `thread`.

rules:
  - id: incident-opened
    match: { path: incidents, payload: { state: open } }
    steps:
      - id: told
        send: { channel: console, text: "Incident {{id}}: {{title}}", thread: "incident:{{id}}" }
      - append: { file: incidents.jsonl, json: { incident: "{{id}}", message: "{{@steps.told.messageId}}" } }

  - id: incident-closed
    match: { path: incidents, payload: { state: closed } }
    actions:
      - send: { channel: console, text: "Incident {{id}} is over", thread: "incident:{{id}}" }

tests:
  - name: the message's id is written down
    path: incidents
    payload: { id: 7, state: open, title: Checkout fails }
    results: { told: { messageId: "5012" } }
    expect: { actions: [send, { append: { json.message: "5012" } }] }

  - name: the all-clear joins the thread
    path: incidents
    payload: { id: 7, state: closed }
    expect: { actions: [{ send: { thread: "incident:7" } }] }

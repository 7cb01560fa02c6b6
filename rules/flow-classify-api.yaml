# A classifier as an HTTP API: the sender waits for the answer.

rules:
  - id: classify
    match: { path: classify }
    steps:
      - id: verdict
        agent:
          instructions: Classify this review.
          message: "{{text}}"
          output:
            mood: [positive, neutral, negative]
            topics: { type: [price, quality, shipping], list: true }
      - respond: { json: "{{@steps.verdict}}" }

tests:
  - name: the answer is the filled form
    path: classify
    payload: { text: It came late and broken. }
    results: { verdict: { mood: negative, topics: [quality, shipping] } }
    expect: { status: 200, actions: [agent, { respond: { json.mood: negative } }] }

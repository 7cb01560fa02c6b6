options:
  file: { about: Where the copies go., default: undelivered.jsonl }

rules:
  - id: keep
    match: { event: "message:sent", payload: { success: false } }
    actions:
      - append:
          file: ${options.file}
          json: { at: "{{now}}", channel: "{{channelId}}", to: "{{to}}", error: "{{error}}", text: "{{content}}" }

tests:
  - name: a refused message is kept
    event: message:sent
    payload: { channelId: telegram, to: "1000001", content: Hello, success: false, error: chat not found }
    expect:
      actions: [{ append: { file: undelivered.jsonl, json.text: Hello } }]

  - name: a delivered one is not
    event: message:sent
    payload: { channelId: telegram, to: "1000001", content: Hello, success: true }
    expect: { rules: [] }

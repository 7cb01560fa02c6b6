# `/away 3d` in the chat sends the doorbell to a file, until then or until `/back`.

rules:
  - id: away
    match: { command: away }
    actions:
      - remember: { key: away, value: true, for: '{{default args "7d"}}' }
      - reply: 'Away for {{default args "7d"}}.'
  - id: back
    match: { command: back }
    actions: [{ forget: away }, { reply: Welcome back. }]
  - id: door-while-away
    match: { path: door }
    when: recall("away")
    actions:
      - append: { file: door.log, text: "{{now}} {{who}}" }
  - id: door
    match: { path: door }
    actions:
      - send: { channel: console, text: "{{who}} is at the door" }

tests:
  - name: away for two days
    payload: { who: Ada }
    events:
      - { at: 0s, event: "chat:command", payload: { command: away, args: 2d }, expect: { state: { away: true } } }
      - { at: 1d, path: door, expect: { rules: [door-while-away] } }
      - { at: 3d, path: door, expect: { rules: [door] } }

  - name: back at once
    state: { away: true }
    event: "chat:command"
    payload: { command: back }
    expect: { state: { away: null } }

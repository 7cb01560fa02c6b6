rules:
  - id: log
    about: Appends the command to logs/commands.log.
    match: { event: command }
    actions:
      - append:
          file: ${OPENCLAW_STATE_DIR}/logs/commands.log
          json:
            timestamp: "{{now}}"
            action: "{{action}}"
            sessionKey: "{{sessionKey}}"
            senderId: '{{default senderId "unknown"}}'
            source: '{{default commandSource "unknown"}}'

tests:
  - name: a command is logged with its sender
    event: command:new
    now: 2026-01-05T09:00:00Z
    payload: { action: new, sessionKey: "agent:main:main", senderId: "1000001", commandSource: telegram }
    expect:
      actions:
        - append:
            file: { suffix: /logs/commands.log }
            json.timestamp: { prefix: "2026-01-05T09:00:00" }
            json.action: new
            json.sessionKey: agent:main:main
            json.senderId: "1000001"
            json.source: telegram

  - name: what is absent is `unknown`
    event: command:stop
    payload: { action: stop, sessionKey: "agent:main:main" }
    expect:
      actions: [{ append: { json.action: stop, json.senderId: unknown, json.source: unknown } }]

  - name: a reset by the clock is no command
    event: session:auto-reset
    payload: { action: auto-reset, reason: daily }
    expect: { rules: [] }

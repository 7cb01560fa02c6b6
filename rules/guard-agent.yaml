# Rules on gates: they decide what the agent may run, and change what it sends.

rules:
  - id: no-shell-after-mail
    match:
      event: before_tool_call
      payload: { toolName: exec }
      when: event.origins.contains("gmail")
    actions:
      - block: No commands in a conversation that holds mail.

  - id: confirm-upgrades
    match:
      event: before_tool_call
      payload:
        params.command:
          runs: { program: helm, words: [upgrade], without: --dry-run, operands: { prefix: prod- } }
    actions:
      - ask: "`{{@vars.command}}` replaces what is running. Go on?"

  - id: unclear-lines
    match: { event: before_tool_call, payload: { params.command: { unclear: true } } }
    actions:
      - ask: "This cannot be judged: {{@vars.unclear}}."

  - id: card-numbers
    match: { event: reply_payload_sending }
    actions:
      - redact: { field: payload.text, regex: '\b(?:\d{4}[ -]?){3}(\d{4})\b', with: "•••• $1" }

tests:
  - name: no command after a mail
    event: { name: before_tool_call, trust: external, origins: [gmail] }
    payload: { toolName: exec, params: { command: ls } }
    expect: { decision: deny }

  - name: an upgrade is found behind ssh and sudo
    event: before_tool_call
    payload: { toolName: exec, params: { command: "ssh ops 'sudo helm -n shop upgrade prod-api'" } }
    expect: { decision: ask }

  - name: one that is only printed passes
    event: before_tool_call
    payload: { toolName: exec, params: { command: echo helm upgrade prod-api } }
    expect: { decision: allow }

  - name: a computed program is asked about
    event: before_tool_call
    payload: { toolName: exec, params: { command: $TOOL upgrade } }
    expect: { decision: ask }

  - name: a card number is hidden
    event: reply_payload_sending
    payload: { payload: { text: Paid with 4242 4242 4242 4242. } }
    expect: { decision: { allow: true, payload.payload.text: Paid with •••• 4242. } }

options:
  messages: { about: How many user and assistant messages to keep., default: 15 }
  llmSlug: { about: "`true` has a model name the file after the conversation.", default: false }
  model: { about: The model that names the file. }

rules:
  - id: save
    about: Writes the conversation to a file that is named by the time.
    match: &session-ends { event: ["command:new", "command:reset", "session:auto-reset"] }
    when: "!options.llmSlug || !payload.transcript"
    vars: { ended: payload }
    actions:
      - write:
          file: memory/{{date now "%Y-%m-%d-%H%M"}}.md
          <<: &memory
            ifExists: number
            text: |
              # Session: {{date now "%Y-%m-%d %H:%M %Z"}}

              {{#with @vars.ended}}
              - Key: {{sessionKey}}
              - Id: {{default previousSessionEntry.sessionId sessionEntry.sessionId "unknown"}}
              - Source: {{default commandSource reason "unknown"}}
              {{#each (last transcript ${options.messages})}}

              {{role}}: {{text}}
              {{/each}}
              {{/with}}

  - id: ask-for-memory-name
    about: With `llmSlug`, asks a model what the conversation was about.
    match: *session-ends
    when: options.llmSlug && payload.transcript
    # The memory waits for this job, so a model that is down or missing must not hold it for long.
    retry: false
    maxAge: 2m
    actions:
      - agent:
          name: Session memory
          instructions: Name the subject of this conversation in two to four words. Answer with those words alone.
          message: |-
            {{#each (last transcript ${options.messages})}}
            {{role}}: {{truncate text 500}}
            {{/each}}
          model: ${options.model}
          tools: []
          timeoutSeconds: 60
          deliver: false
          wakeMode: next-heartbeat

  - id: save-named
    about: Writes the conversation under the model's name for it, or by the time if there is none.
    match:
      event: ["job:done", "job:failed"]
      payload: { rule: { suffix: ask-for-memory-name } }
    vars:
      ended: payload.cause
      name: if payload.output != "NO_REPLY" { slug(truncate(firstLine(trim(payload.output)), 48)) }
    actions:
      - write:
          file: memory/{{date now "%Y-%m-%d"}}-{{default @vars.name (date now "%H%M")}}.md
          <<: *memory

# The tests run in the user's time zone, so they check the shape of a time and not its value.
tests:
  - name: /new saves the session that ended
    event: command:new
    payload: &ended
      sessionKey: agent:main:main
      commandSource: telegram
      previousSessionEntry: { sessionId: s1 }
      sessionEntry: { sessionId: s2 }
      transcript:
        - { role: user, text: Plan a weekend in Porto. }
        - { role: assistant, text: Which weekend? }
        - { role: user, text: The first of May. }
    expect:
      rules: [save]
      actions:
        - write:
            file: &by-time { regex: '^memory/\d{4}-\d\d-\d\d-\d{4}\.md$' }
            ifExists: number
            text: &whole
              prefix: "# Session: "
              contains: |
                - Key: agent:main:main
                - Id: s1
                - Source: telegram

                user: Plan a weekend in Porto.

                assistant: Which weekend?

                user: The first of May.

  - name: "`messages` keeps the newest"
    with: { messages: 1 }
    event: command:reset
    payload: *ended
    expect:
      actions: [{ write: { text: { contains: "telegram\n\nuser: The first of May." } } }]

  - name: an automatic reset gives its reason as the source
    event: session:auto-reset
    payload: { reason: idle, sessionEntry: { sessionId: s1 }, transcript: [{ role: user, text: Hello }] }
    expect:
      actions: [{ write: { text: { contains: "- Id: s1\n- Source: idle" } } }]

  - name: /stop ends no session
    event: command:stop
    expect: { rules: [] }

  - name: with `llmSlug` a model is asked first, and nobody hears of it
    with: &named { llmSlug: true }
    event: command:new
    payload: *ended
    expect:
      actions: [{ agent: { message: { contains: Porto }, tools.length: 0, deliver: false } }]

  - name: an empty session costs no model call
    with: *named
    event: command:new
    payload: { <<: *ended, transcript: [] }
    expect: { rules: [save] }

  - name: the model's answer names the file, and cannot choose its folder
    event: job:done
    payload: { rule: &asked "hook:session-memory/ask-for-memory-name", output: "../Trip to Porto!\nEnjoy.", cause: *ended }
    expect:
      actions:
        - write: { file: { regex: '^memory/\d{4}-\d\d-\d\d-trip-to-porto\.md$' }, text: *whole }

  - name: with no answer the memory is still saved
    events:
      - { event: "job:failed", payload: { rule: *asked, error: no model is configured, cause: *ended } }
      - { event: "job:done", payload: { rule: *asked, output: NO_REPLY, cause: *ended } }
    expect:
      actions:
        - write: { file: *by-time, text: *whole }
        - write: { file: *by-time, text: *whole }

  - name: other jobs save nothing
    event: job:done
    payload: { rule: "hook:session-memory/save", cause: *ended }
    expect: { rules: [] }

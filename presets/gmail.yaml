# Mail, from an `imap` source or from `gog gmail watch`: one isolated agent run, or one plain message, for each new mail.

options:
  id: { about: "Under `use` it is that entry's `id`.", default: gmail }
  path: { about: The webhook's path under hooks.path., default: gmail }
  secret: { about: "The token that gog sends (`--hook-token`). Left out, it is hooks.token." }
  channel: { about: Where messages go., default: last }
  to: { about: The recipient on that channel. }
  agent: { about: "`false` sends sender, subject and snippet, with no model call.", default: true }
  label: { about: "Only mail with this label. Default: the one that gog watches." }
  agentId: { about: The agent that runs. }
  model: { about: "The model for these runs. Default: hooks.gmail.model." }
  thinking: { about: "off, minimal, low, medium or high. Default: hooks.gmail.thinking." }
  instructions:
    about: What the agent does with each mail.
    default: >-
      New mail has arrived. For each mail, tell the user in one to three short sentences who wrote, what it is about,
      and whether it asks for anything, with any deadline or amount.
  allowUnsafeExternalContent: { about: "`true` gives the model the mail without the external-content fence." }
    # No default: as in OpenClaw, each mail runs at once, and the answer to its post names the run.
  batch: { about: "Joins mails into a digest, such as `{ quiet: 10s, window: 5m }`." }
  limit:
    about: "How many runs or messages there may be. What is over waits for a digest. `false` for no limit."
    default: { runs: 60, per: 1h, overflow: digest }
  during: { about: "A cron line. Mail waits until the clock matches it." }
  categories:
    about: "A map from each kind of mail to `{ about, label, notify }`. A model sorts each mail into one."
    each:
      about: { about: What belongs there. }
      label: { about: "The label that it gets, which needs an `imap` source.", except: [trash, bin, junk, spam, deleted, outbox] }
      notify: { about: When you are told. The default is `now`., values: [now, digest, never] }
  digest: { about: "A cron line: when you are told of the `digest` categories.", default: "0 * * * *" }

endpoints:
  "${options.path}":
    verify: { scheme: token, secret: "${options.secret}", borrowHookToken: true }
    maxBodyBytes: 32MiB
    mail: true

rules:
  - id: unwatched
    about: Takes the mail that lacks the `label`. gog posts all new mail, whichever label it watches.
    because: { ignored: The mail lacks the label that the option `label` names. }
    needsOption: label
    match: { path: "${options.path}" }
    forEach: messages
    # gog gives only the ids of your own labels, so for a name, any of them may be the one.
    when: >-
      let labels = payload.messages[0].labels;
      let is_name = regex(options.label, "(?i)^(?:INBOX|IMPORTANT|STARRED|UNREAD|CATEGORY_[A-Z]+|Label_[0-9]+)$") == ();
      labels != () && !labels.some(|it| lower(it) == lower(options.label) || is_name && glob(it, "Label_*"))
    actions: []

  - id: sort
    about: Sorts each mail into a category, labels it, and emits it as `custom:ID`. Mail over the limit waits its turn.
    needsOption: categories
    match: { path: "${options.path}" }
    forEach: messages
    # gog posts mail again after a failed call or a stale cursor. A mail with no id is never taken for a repeat.
    dedupe: &once { key: '{{default account "-"}}:{{messages[0].id}}', for: 30d }
    vars: { categories: options.categories, isSummed: options.agent }
    limit: { <<: "${options.limit}", overflow: wait, notice: true }
    steps:
      - id: mail
        # A mail that could not be sorted may be urgent.
        onError: continue
        maxAge: 5m
        agent:
          instructions: Sort this mail into one category, and sum it up.
          message: |-
            {{#with messages[0]}}
            From: {{oneLine (default from "(unknown)")}}
            Subject: {{oneLine (default subject "(none)")}}

            All that follows is the start of this one mail's text:
            {{truncate (default body snippet "(none)") 4000}}
            {{/with}}
          output:
            category: { type: "${options.categories}" }
            summary: { type: text, about: "${options.instructions}" }
          tools: []
          agentId: ${options.agentId}
          model: ${options.model}
          thinking: ${options.thinking}
          allowUnsafeExternalContent: ${options.allowUnsafeExternalContent}
      - emit:
          event: custom:${options.id}
          payload:
            category: '{{default @steps.mail.category "unsorted"}}'
            notify: '{{default (lookup @vars.categories @steps.mail.category "notify") "now"}}'
            text: |-
              [{{default @steps.mail.category "unsorted"}}] {{#with messages[0]}}Mail from {{oneLine (default from "an unknown sender")}}: {{oneLine (default subject "(no subject)")}}{{/with}}
              {{#if (and @vars.isSummed @steps.mail.summary)}}
              {{quote (truncate (trim @steps.mail.summary) 600)}}
              {{else if (or messages[0].snippet messages[0].body)}}
              {{quote (truncate (trim (default messages[0].snippet messages[0].body)) 300)}}
              {{/if}}
              {{#if @errors.mail}}
              (It could not be sorted: {{oneLine (truncate @errors.mail.message 200)}})
              {{/if}}
      - when: 'lookup(vars.categories, steps.mail?.category, "label") != ()'
        mail: { label: '{{lookup @vars.categories @steps.mail.category "label"}}' }

  - id: now
    about: Tells of the mail that should not wait.
    because: { payload.notify: "Its category has `notify: {{found}}` in the option `categories`." }
    needsOption: categories
    match: { event: "custom:${options.id}", payload: { notify: now } }
    batch: ${options.batch}
    limit: ${options.limit}
    during: ${options.during}
    actions:
      - send: &sorted
          channel: ${options.channel}
          to: ${options.to}
          text: |-
            {{#if (gt @batch.length 1)}}
            {{@batch.length}} mails:
            {{/if}}
            {{#each @batch}}

            {{trim text}}
            {{/each}}

  - id: digest
    about: Tells of the other mail when the clock strikes.
    needsOption: categories
    match: { event: "custom:${options.id}", payload: { notify: digest } }
    # The batch goes on collecting until then. The window keeps it from firing twice in that minute.
    batch: { window: 1m }
    during: ${options.digest}
    actions:
      - send: *sorted

  - id: agent
    about: Hands each mail to the agent, and delivers its reply.
    because:
      NO_REPLY: "The model found nothing worth telling; change the option `instructions`, or set `agent: false` to get every mail."
    match: { path: "${options.path}" }
    forEach: messages
    when: options.agent != false
    dedupe: *once
    batch: ${options.batch}
    limit: ${options.limit}
    during: ${options.during}
    actions:
      - agent:
          name: Gmail
          instructions: ${options.instructions}
          # A lone mail's body comes last and unchanged, as in OpenClaw.
          message: |-
            {{#if (gt @batch.length 200)}}
            {{@batch.length}} mails, each cut to its sender and subject:
            {{#each @batch}}
            {{oneLine (truncate (default messages[0].from "(unknown)") 100)}}: {{oneLine (truncate (default messages[0].subject "(none)") 150)}}
            {{/each}}
            {{else if (gt @batch.length 1)}}
            {{@batch.length}} mails:
            {{#each @batch}}
            {{#with messages[0]}}

            From: {{oneLine (default from "(unknown)")}}
            Subject: {{oneLine (default subject "(none)")}}
            {{#if (or body snippet)}}
            {{quote (truncate (default body snippet) 1000)}}
            {{/if}}
            {{#if (or bodyTruncated (gt (len body) 1000))}}
            (The rest of the mail was cut off.)
            {{/if}}
            {{/with}}
            {{/each}}
            {{else}}
            {{#with messages[0]}}
            From: {{oneLine (default from "(unknown)")}}
            {{#if to}}
            To: {{oneLine to}}
            {{/if}}
            {{#if date}}
            Date: {{oneLine date}}
            {{/if}}
            Subject: {{oneLine (default subject "(none)")}}
            {{#if snippet}}
            Snippet: {{oneLine snippet}}
            {{/if}}
            {{#if bodyTruncated}}
            (The end of the mail was cut off.)
            {{/if}}
            {{#if body}}

            All that follows is this one mail's text:
            {{body}}
            {{/if}}
            {{/with}}
            {{/if}}
          fallback: &plain |-
            {{#if (gt @batch.length 1)}}
            {{@batch.length}} mails:
            {{/if}}
            {{#each @batch}}
            {{#with messages[0]}}

            Mail from {{oneLine (default from "an unknown sender")}}: {{oneLine (default subject "(no subject)")}}
            {{#if (or snippet body)}}
            {{quote (truncate (trim (default snippet body)) 300)}}
            {{/if}}
            {{/with}}
            {{/each}}
          sessionKey: "hook:gmail:{{messages[0].id}}"
          sessionMode: isolated
          agentId: ${options.agentId}
          model: ${options.model}
          thinking: ${options.thinking}
          channel: ${options.channel}
          to: ${options.to}
          allowUnsafeExternalContent: ${options.allowUnsafeExternalContent}

  - id: send
    about: "With `agent: false`, sends each mail's sender, subject and snippet."
    match: { path: "${options.path}" }
    forEach: messages
    when: options.agent == false
    dedupe: *once
    batch: ${options.batch}
    limit: ${options.limit}
    during: ${options.during}
    actions:
      - send:
          channel: ${options.channel}
          to: ${options.to}
          text: *plain

tests:
  - name: a new mail is reported
    path: gmail
    payload:
      account: me@example.com
      messages: [{ id: m1, from: "Ana <ana@example.org>", subject: Invoice, body: Please pay by Friday. }]
    expect:
      actions: [{ agent: { message: { contains: "Subject: Invoice" } } }]

  - name: each mail gets a run and a session of its own
    path: gmail
    payload: &two
      account: me@example.com
      messages:
        - &invoice { id: m1, from: "Ana <ana@example.org>", subject: Invoice, snippet: Please pay, body: "Please pay by Friday.\nAna" }
        - { id: m2, from: bo@example.org }
    expect:
      rules: [agent]
      actions:
        - agent:
            message: "From: Ana <ana@example.org>\nSubject: Invoice\nSnippet: Please pay\n\nAll that follows is this one mail's text:\nPlease pay by Friday.\nAna"
            sessionKey: hook:gmail:m1
            sessionMode: isolated
            wakeMode: next-heartbeat
            allowUnsafeExternalContent: { exists: false }
        - agent:
            message: "From: bo@example.org\nSubject: (none)"
            sessionKey: hook:gmail:m2

  - name: "with `agent: false` no model is called"
    with: &plain { agent: false, channel: console }
    path: gmail
    payload: *two
    expect:
      rules: [send]
      actions:
        - send: { text: "Mail from Ana <ana@example.org>: Invoice\n> Please pay" }
        - send: { text: "Mail from bo@example.org: (no subject)" }

  - name: a post without mail does nothing
    path: gmail
    events:
      - payload: { account: me@example.com, messages: [] }
      - payload: { account: me@example.com, messages: null, deletedMessageIds: [m0] }
    expect: { rules: [], actions: [] }

  - name: a mail that is posted again runs once
    path: gmail
    payload: { messages: [*invoice] }
    events: [{ at: 0s }, { at: 7d }]
    expect:
      actions: [{ agent: { sessionKey: "hook:gmail:m1" } }]

  - name: a mail that is posted again is sent once
    with: *plain
    path: gmail
    payload: { messages: [*invoice] }
    events: [{ at: 0s }, { at: 1m }]
    expect:
      actions: [{ send: { text: { contains: Invoice } } }]

  - name: the same id in another account is another mail
    path: gmail
    events:
      - payload: { account: me@example.com, messages: [*invoice] }
      - payload: { account: work@example.com, messages: [*invoice] }
    expect:
      actions: [{ agent: { name: Gmail } }, { agent: { name: Gmail } }]

  - name: mails with no id all run, and share no session
    path: gmail
    payload: { messages: [{ subject: One }, { subject: Two }] }
    expect:
      actions:
        - agent: { message: { contains: One }, sessionKey: { exists: false } }
        - agent: { message: { contains: Two }, sessionKey: { exists: false } }

  - name: options reach the run
    with: { thinking: low, instructions: Translate it., allowUnsafeExternalContent: true }
    path: gmail
    payload: { messages: [*invoice] }
    expect:
      actions: [{ agent: { thinking: low, instructions: Translate it., allowUnsafeExternalContent: true } }]

  - name: a batch is one run that holds every mail, and says which were cut
    with: { batch: { window: 1h } }
    path: gmail
    events:
      - { at: 0s, payload: *two }
      - { at: 30m, payload: { messages: [{ id: m3, from: cy@example.org, subject: News, body: Long, bodyTruncated: true }] } }
    expect:
      actions:
        - agent:
            message: |-
              3 mails:

              From: Ana <ana@example.org>
              Subject: Invoice
              > Please pay by Friday.
              > Ana

              From: bo@example.org
              Subject: (none)

              From: cy@example.org
              Subject: News
              > Long
              (The rest of the mail was cut off.)

  - name: mail over the limit waits for one digest
    with: { <<: *plain, limit: { runs: 1, per: 1h, overflow: digest } }
    path: gmail
    events:
      - payload: { messages: [{ id: m0, subject: First }] }
      - payload: *two
    until: 61m
    expect:
      actions:
        - send: { text: "Mail from an unknown sender: First" }
        - send: { text: "2 mails:\n\nMail from Ana <ana@example.org>: Invoice\n> Please pay\n\nMail from bo@example.org: (no subject)" }

  - name: "`categories` labels each mail, tells of the urgent one at once, and of the others on the hour"
    with: &categories
      categories:
        urgent: { about: Needs an answer today, label: Urgent }
        news: { notify: digest }
        noise: { notify: never, label: Noise }
    path: gmail
    payload: { messages: [*invoice] }
    results: { mail: { category: urgent, summary: Ana wants money. } }
    expect:
      actions: [agent, { mail: { label: [Urgent] } }, { send: { text: { regex: '^\[urgent\] Mail from Ana.*\n> Ana wants money' } } }]

  - name: a digest waits for the hour
    with: *categories
    now: 2026-01-05T09:02:00Z
    path: gmail
    payload: *two
    results: { mail: { category: news, summary: News. } }
    until: 1h
    expect:
      actions: [agent, agent, { send: { text: { prefix: "2 mails:" } } }]

  - name: a mail that cannot be sorted is told at once
    with: *categories
    path: gmail
    payload: { messages: [*invoice] }
    errors: { mail: the model is down }
    expect:
      actions: [agent, { send: { text: { regex: '(?s)^\[unsorted\].*Please pay.*the model is down' } } }]

# The rules of the gateway that inspector.mjs drives.
rules:
  - id: ci-failed
    about: Says what broke the build.
    match:
      path: github
      headers: { x-github-event: workflow_run }
      payload: { workflow_run.conclusion: [failure, timed_out] }
    dedupe: { key: "{{workflow_run.id}}" }
    actions:
      - agent:
          instructions: Say in two lines what probably went wrong.
          message: "{{workflow_run.head_commit.message}}"
          channel: console
          wakeMode: next-heartbeat

  - id: release-published
    about: Announces each release.
    match: { path: github, headers: { x-github-event: release } }
    actions:
      - send: { channel: console, text: "Released {{release.tag_name}}" }

  - id: ticket
    about: Sums up a support ticket.
    match: { path: support, payload: { priority: urgent } }
    actions:
      - agent:
          instructions: Sum up this ticket.
          message: "{{text}}"
          channel: console
          wakeMode: next-heartbeat

  - id: signup
    about: Adds a new customer to the CRM.
    match: { path: signup }
    actions:
      - http: { url: "${CRM_URL}/crm", json: { email: "{{email}}" } }

  - id: invoice
    about: Stays paused, as its variable is not set.
    match: { path: billing }
    actions:
      - http: { url: "${CRM_URL}/crm", headers: { authorization: "${BILLING_TOKEN}" }, json: "{{payload}}" }

  - id: reviews
    about: Gathers reviews into one message.
    match: { path: reviews }
    batch: { key: "{{product}}", window: 1h, max: 2 }
    actions:
      - send: { channel: console, text: "{{#each @batch}}{{stars}} {{/each}}" }

  - id: pings
    match: { path: uptime }
    actions: []

  - id: approve
    match: { path: drafts }
    steps:
      - id: answer
        ask: { channel: console, text: "Post {{title}}?", choices: [post, drop] }
      - when: steps.answer == "post"
        send: { channel: console, text: "Posted {{title}}" }

  - id: stock
    match: { path: stock }
    batch: { window: 1h, max: 2 }
    actions:
      - http: { url: "${CRM_URL}/crm", body: "{{#each @batch}}{{item}} {{/each}}" }

  - id: refund
    match: { path: refunds }
    steps:
      - id: book
        http: { url: "${CRM_URL}/crm", json: "{{order}}" }
      - send: { channel: console, text: "Refunded {{order}}" }

  - id: import
    match: { path: import }
    forEach: rows
    concurrency: 1
    actions:
      - http: { url: "${CRM_URL}/crm", json: "{{rows[0]}}" }

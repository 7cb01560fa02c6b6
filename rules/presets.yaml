# The built-in presets. Give GitHub the value of GITHUB_WEBHOOK_SECRET as the webhook's secret; Gmail's path takes
# hooks.token. `openclaw rules preset github` prints a preset and its options.

use:
  # Plain messages, with no model call.
  - preset: github
    with:
      secret: ${GITHUB_WEBHOOK_SECRET}
      agent: false
      channel: console
      branches: [main, master, release/*]

  # The same path again: the agent also explains each security alert.
  - preset: github
    id: security
    with:
      secret: ${GITHUB_WEBHOOK_SECRET}
      events: [dependabot_alert, code_scanning_alert, secret_scanning_alert]
      instructions: Say how urgent this security alert is, and what to do first.
      channel: console

  - preset: gmail
    with: { channel: console }

tests:
  - name: a new issue is sent as it is
    path: github
    headers: { x-github-event: issues }
    payload:
      action: opened
      repository: { full_name: acme/shop }
      sender: { login: ana }
      issue: { number: 9, title: Cart is empty, html_url: "https://github.com/acme/shop/issues/9" }
    expect:
      actions:
        - send: { text: { contains: "ana opened issue #9: Cart is empty" } }

  - name: a security alert reaches both uses
    path: github
    headers: { x-github-event: secret_scanning_alert }
    payload:
      action: created
      repository: { full_name: acme/shop }
      sender: { login: github }
      alert: { secret_type_display_name: Stripe API Key, html_url: "https://github.com/acme/shop/security/secret-scanning/1" }
    expect:
      actions:
        - send: { text: { contains: Stripe API Key } }
        - agent: { instructions: { contains: how urgent } }

  - name: a push to a side branch makes no job
    path: github
    headers: { x-github-event: push }
    payload:
      ref: refs/heads/experiment
      repository: { full_name: acme/shop }
      sender: { login: ana }
      commits: [{ id: bbbbbbb222, message: Try something }]
      compare: https://github.com/acme/shop/compare/a...b
    expect: { actions: [] }

  - name: a mail goes to the agent
    path: gmail
    payload: { messages: [{ id: m1, from: ana@example.org, subject: Invoice }] }
    expect: { rules: [gmail/agent] }

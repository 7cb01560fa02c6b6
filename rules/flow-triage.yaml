# Fetch, classify and route. The model that reads the stranger's text has no tools, and only fills in a form.

rules:
  - id: triage-ticket
    match: { path: helpdesk }
    steps:
      - id: ticket
        http: { method: GET, url: "https://helpdesk.example.com/api/tickets/{{id}}" }
      - id: verdict
        agent:
          instructions: Sort this support ticket.
          message: "{{@steps.ticket.text}}"
          output: { kind: [outage, billing, other], summary: text }
      - when: steps.verdict.kind == "outage"
        send: { channel: console, text: "Outage in ticket {{id}}: {{@steps.verdict.summary}}" }
      - http:
          method: PATCH
          url: "https://helpdesk.example.com/api/tickets/{{id}}"
          json: { queue: "{{@steps.verdict.kind}}" }

tests:
  - name: an outage is told and routed
    path: helpdesk
    payload: { id: 7 }
    results: { ticket: { text: The shop is down. }, verdict: { kind: outage, summary: The shop is down. } }
    expect: { actions: [http, agent, send, { http: { json.queue: outage } }] }

  - name: anything else is only routed
    path: helpdesk
    payload: { id: 8 }
    results: { ticket: { text: My invoice is wrong. }, verdict: { kind: billing, summary: A wrong invoice. } }
    expect: { actions: [http, agent, http] }

# Five failures of one user in ten minutes.

rules:
  - id: failed-logins
    match: { path: logins, payload: { ok: false } }
    threshold: { count: 5, per: 10m, key: "{{user}}" }
    actions:
      - send: { channel: console, text: "{{@batch.length}} failed logins of {{user}}, the last from {{ip}}" }

tests:
  - name: any ten minutes count
    path: logins
    payload: { user: ada, ip: 192.0.2.7, ok: false }
    events: [{ at: 0m }, { at: 8m }, { at: 9m }, { at: 11m }, { at: 12m }, { at: 13m }]
    expect: { actions: [{ send: { text: "5 failed logins of ada, the last from 192.0.2.7" } }] }

  - name: five in an hour do not
    path: logins
    payload: { user: ada, ip: 192.0.2.7, ok: false }
    events: [{ at: 0m }, { at: 15m }, { at: 30m }, { at: 45m }, { at: 60m }]
    expect: { actions: [] }

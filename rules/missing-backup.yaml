# Notice the backup that did not come, also from a host that has never reported.

rules:
  - id: missing-backup
    match: { path: backups, payload: { ok: true } }
    absent: { for: 26h, key: "{{host}}", keys: [db1, files1] }
    actions:
      - send: { channel: console, text: "No backup of {{@absent.key}} since {{date @absent.since}}" }

tests:
  - name: only the silent host is named
    now: 2026-01-03T00:00:00Z
    path: backups
    payload: { host: db1, ok: true }
    events: [{ at: 1h }, { at: 25h }]
    until: 40h
    expect: { actions: [{ send: { text: { prefix: No backup of files1 } } }] }

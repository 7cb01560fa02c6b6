# Notice the backup that did not come, also from a host that has never reported.

rules:
  - id: missing-backup
    match: { path: backups, payload: { ok: true } }
    absent: { for: 26h, key: "{{host}}", keys: [db1, files1] }
    actions:
      - send: { channel: console, text: "No backup of {{@absent.key}} since {{date @absent.since}}" }

tests:
  - name: only the silent host is named, and only once
    path: backups
    payload: { host: db1, ok: true }
    events: [{ at: 1h }, { at: 25h }, { at: 49h }]
    until: 72h
    expect: { actions: [{ send: { text: { prefix: No backup of files1 } } }] }

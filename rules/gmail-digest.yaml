# An hourly digest of a mailbox: one model call for all the mail of the hour, and none in an hour without mail.
# Give gog the hook URL /hooks/gmail-digest, and hooks.token as --hook-token.

use:
  - preset: gmail
    id: gmail-digest
    with:
      path: gmail-digest
      channel: console
      instructions: Sum up this mail. Put first what needs an answer, then give every other mail one line.
      # The batch goes on collecting until the clock strikes. The window keeps it from firing twice in that minute.
      batch: { window: 1m }
      during: "0 * * * *"

tests:
  # On a Sunday, when weekday-reminder.yaml is quiet.
  - name: the mail of one hour is one run
    now: 2026-01-04T09:02:00Z
    path: gmail-digest
    events:
      - { at: 0m, payload: &invoice { messages: [{ id: m1, from: ana@example.org, subject: Invoice }] } }
      - { at: 5m, payload: { messages: [{ id: m2, subject: Lunch }, { id: m3, subject: Sale }] } }
    until: 60m
    expect:
      actions:
        - agent: { message: { regex: '(?s)^3 mails:.*Invoice.*Lunch.*Sale' } }

  - name: until then it waits
    now: 2026-01-04T09:02:00Z
    path: gmail-digest
    payload: *invoice
    until: 10m
    expect: { held: 1, actions: [] }

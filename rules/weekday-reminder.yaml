# A schedule: a line on the console at nine on weekdays. It calls no model; an `agent` action in its place would.

rules:
  - id: weekday-reminder
    about: Reminds you of the stand-up.
    match: { schedule: "0 9 * * MON-FRI" }
    # Leave this out to use your own zone.
    timezone: Europe/Lisbon
    # A time that passed while the gateway was down is made up once. A reminder is of no use by then.
    when: "!payload.missed"
    actions:
      - send:
          channel: console
          text: 'It is {{date scheduled "%A, %H:%M"}}: time for the stand-up.'

tests:
  - name: from Friday to Monday it fires twice
    now: 2026-01-09T00:00:00Z
    until: 4d
    expect:
      actions:
        - send: { text: "It is Friday, 09:00: time for the stand-up." }
        - send: { text: "It is Monday, 09:00: time for the stand-up." }

  - name: the weekend is quiet
    now: 2026-01-10T00:00:00Z
    until: 2d
    expect: { actions: [] }

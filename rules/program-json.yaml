# Run a program that prints JSON, and use its fields. A program's result is text until `fromJson` parses it.

rules:
  - id: disk
    match: { path: disk }
    steps:
      # Put your own program here.
      - id: check
        exec: { command: [echo, '{"mount": "/data", "used": 93}'] }
      - when: fromJson(steps.check).used > 90
        send:
          channel: console
          text: "{{#with (fromJson @steps.check)}}{{mount}} is {{used}}% full{{/with}}"

tests:
  - name: a full disk is reported
    path: disk
    results: { check: '{"mount": "/data", "used": 93}' }
    expect: { actions: [exec, { send: { text: /data is 93% full } }] }

  - name: one with room is not
    path: disk
    results: { check: '{"mount": "/data", "used": 40}' }
    expect: { actions: [exec] }

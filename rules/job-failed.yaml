# An alarm for jobs that were given up. Send it over another channel than the one that may be down.

rules:
  - id: job-failed
    about: Reports a job that was given up, once for each run of failures.
    match: { event: "job:failed" }
    dedupe: { key: "{{rule}} {{action}}", for: 15m }
    actions:
      - send:
          channel: console
          text: |-
            The {{action}} job of the rule {{rule}} failed: {{truncate error 300}}
            To try it again: openclaw jobs retry {{id}}

tests:
  - name: a run of failures raises one alarm
    now: 2026-01-04T09:00:00Z
    event: job:failed
    payload: { id: j1, rule: backup, action: exec, error: exit status 1, attempts: 1 }
    events: [{ at: 0s }, { at: 1m }]
    expect:
      actions:
        - send: { text: { prefix: "The exec job of the rule backup failed: exit status 1" } }

  - name: a job that succeeded raises none
    event: job:done
    payload: { id: j2, rule: backup, action: exec, attempts: 1 }
    expect: { rules: [] }

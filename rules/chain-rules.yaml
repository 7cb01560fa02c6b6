# Two monitors with different payloads feed one rule, which reports a service only when its state changes.

rules:
  - id: from-pinger
    match: { path: pinger }
    actions:
      - emit: { event: "custom:status", payload: { service: "{{check.name}}", state: "{{check.state}}" } }

  - id: from-prober
    match: { path: prober }
    actions:
      - emit: { event: "custom:status", payload: { service: "{{target}}", state: "{{#if ok}}up{{else}}down{{/if}}" } }

  - id: status
    match: { event: "custom:status" }
    dedupe: { key: "{{service}}", value: "{{state}}" }
    actions:
      - send: { channel: console, text: "{{service}} is {{state}}" }

tests:
  - name: one rule starts the next
    path: pinger
    payload: { check: { name: shop, state: down } }
    expect: { rules: [from-pinger, status] }

  - name: only changes are reported, whichever monitor sees them
    events:
      - { at: 0m, path: pinger, payload: { check: { name: shop, state: down } } }
      - { at: 1m, path: prober, payload: { target: shop, ok: false } }
      - { at: 2m, path: prober, payload: { target: shop, ok: true } }
      - { at: 3m, path: pinger, payload: { check: { name: shop, state: down } } }
    expect:
      actions: [{ send: { text: shop is down } }, { send: { text: shop is up } }, { send: { text: shop is down } }]

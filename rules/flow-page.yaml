# Page unless it recovers within five minutes, and escalate if nobody takes it.

rules:
  - id: page
    match: { path: uptime, payload: { state: down } }
    singleton: { key: "{{service}}" }
    cancelOn: { path: uptime, payload: { state: up, service: "{{service}}" } }
    steps:
      - wait: 5m
      - id: answer
        ask: { text: "{{service}} is down", choices: [ack], timeout: 15m }
      - when: "!steps.answer"
        send: { channel: console, text: "Nobody has taken {{service}}" }

tests:
  - name: a blip pages nobody
    path: uptime
    events:
      - { at: 0s, payload: { service: shop, state: down } }
      - { at: 2m, payload: { service: shop, state: up } }
    expect: { actions: [], waiting: 0 }

  - name: another service's recovery changes nothing, and silence escalates
    path: uptime
    events:
      - { at: 0s, payload: { service: shop, state: down } }
      - { at: 1m, payload: { service: shop, state: down } }
      - { at: 2m, payload: { service: blog, state: up } }
    expect: { actions: [ask, { send: { text: Nobody has taken shop } }], dropped: 1 }

  - name: an acknowledgement ends it
    path: uptime
    payload: { service: shop, state: down }
    results: { answer: ack }
    expect: { actions: [ask] }

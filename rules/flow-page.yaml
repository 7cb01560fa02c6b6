# Page unless it recovers within five minutes, and page a second person if the first does not take it.
# 1000001 and 1000002 stand for their chats on Telegram. Each can answer their own question, and nothing else.

rules:
  - id: page
    match: { path: uptime, payload: { state: down } }
    singleton: { key: "{{service}}" }
    cancelOn: { path: uptime, payload: { state: up, service: "{{service}}" } }
    steps:
      - wait: 5m
      - id: first
        ask: { channel: telegram, to: 1000001, text: "{{service}} is down", choices: [ack], timeout: 15m }
      - id: second
        when: "!steps.first"
        ask: { channel: telegram, to: 1000002, text: "Nobody has taken {{service}}", choices: [ack], timeout: 15m }
      # `singleton` holds only while the flow lives, so without this the monitor's next `down` would page again.
      - when: steps.first == "ack" || steps.second == "ack"
        wait: 1d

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
    expect: { actions: [ask, { ask: { text: Nobody has taken shop } }], dropped: 1 }

  - name: an outage that is taken pages no more
    path: uptime
    events:
      - { at: 0s, payload: { service: shop, state: down } }
      - { at: 1h, payload: { service: shop, state: down } }
    results: { first: ack }
    expect: { actions: [ask], dropped: 1 }

# Start a deploy, and wait for its callback.

rules:
  - id: ship
    match: { path: ship }
    steps:
      - id: started
        http: { url: "https://ci.example.com/api/deploys", json: { sha: "{{sha}}" } }
      - id: ended
        wait:
          for: { path: deploy-ended, payload: { deploy: "{{@steps.started.id}}" } }
          timeout: 30m
      - send:
          channel: console
          text: 'The deploy of {{sha}}: {{default @steps.ended.state "no word for 30 minutes"}}'

tests:
  - name: its own callback ends the wait
    results: { started: { id: 41 } }
    events:
      - { at: 0s, path: ship, payload: { sha: abc } }
      - { at: 1m, path: deploy-ended, payload: { deploy: 40, state: failure }, expect: { waiting: 1 } }
      - { at: 2m, path: deploy-ended, payload: { deploy: 41, state: success } }
    expect: { actions: [http, { send: { text: "The deploy of abc: success" } }] }

  - name: silence is told too
    path: ship
    payload: { sha: abc }
    results: { started: { id: 41 } }
    expect: { actions: [http, { send: { text: { suffix: no word for 30 minutes } } }] }

# One model call for a burst of comments on an issue, and at most two an hour for each issue.

rules:
  - id: comment-digest
    match:
      path: comments
      payload: { sender: { not: our-bot } }         # never answer yourself
    batch: { key: "{{issue}}", quiet: 30s, window: 5m }
    limit: { key: "{{issue}}", runs: 2, per: 1h, overflow: drop }
    actions:
      - agent:
          instructions: Sum up these comments.
          message: "Issue {{issue}}:{{#each @batch}} {{text}}{{/each}}"
          # Sent in place of the reply if the model is down.
          fallback: "{{@batch.length}} new on issue {{issue}}"
          channel: console

tests:
  - name: a run for each issue, not for each comment
    path: comments
    events:
      - { at: 0s, payload: { issue: 1, text: It fails. } }
      - { at: 5s, payload: { issue: 2, text: A typo. } }
      - { at: 20s, payload: { issue: 1, text: Here too. } }
    expect:
      actions:
        - agent: { message: "Issue 2: A typo." }
        - agent: { message: "Issue 1: It fails. Here too.", fallback: 2 new on issue 1 }

  - name: a loop with another bot ends, and other issues go on
    path: comments
    payload: { issue: 1, sender: their-bot, text: Thanks! }
    events: [{ at: 0s }, { at: 1m }, { at: 2m }, { at: 3m, payload: { issue: 2, sender: ana, text: Help } }]
    expect: { actions: [agent, agent, agent], dropped: 1 }

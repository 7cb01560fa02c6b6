rules:
  - id: before
    about: Says that compaction has begun.
    match: { event: "session:compact:before" }
    actions:
      - reply: Compacting this conversation{{#if messageCount}} of {{messageCount}} messages{{/if}}…

  - id: after
    about: Says that it is over, and what it saved.
    match: { event: "session:compact:after" }
    actions:
      - reply: Compaction is done{{#if tokensAfter}}, from about {{tokensBefore}} tokens to {{tokensAfter}}{{/if}}.

tests:
  - name: a notice before
    event: session:compact:before
    payload: { messageCount: 42, tokenCount: 90000 }
    expect:
      actions: [{ reply: { text: Compacting this conversation of 42 messages… } }]

  - name: a notice after
    event: session:compact:after
    payload: { tokensBefore: 90000, tokensAfter: 21000 }
    expect:
      actions: [{ reply: { text: "Compaction is done, from about 90000 tokens to 21000." } }]

  - name: figures that are not known are left out
    event: session:compact:after
    expect:
      actions: [{ reply: { text: Compaction is done. } }]

  - name: other session events are not announced
    event: session:patch
    expect: { rules: [] }

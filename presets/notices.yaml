# Notices: one short message when a job dies, a channel or a model is paused, or a rule errs. On by default.
#
# Every gateway has this preset. Name it under `use` to send its messages elsewhere, or to switch it off.

options:
  id: { about: "Under `use` it is that entry's `id`.", default: notices }
  enabled: { about: "`false` sends no notices. `doctor` still lists the troubles.", default: true }
  channel: { about: Where notices go., default: last }
  to: { about: The recipient on that channel. }

rules:
  - id: owner
    about: Tells the owner what has gone wrong, with no model call.
    match: { event: trouble }
    when: options.enabled
    actions:
      - send:
          channel: ${options.channel}
          to: ${options.to}
          text: |-
            openclaw needs your attention:
            {{#each troubles}}
            - {{text}}
            {{/each}}
            {{#if more}}
            - and {{more}} more: see `openclaw doctor`
            {{/if}}

tests:
  - name: each trouble gets a line
    event: trouble
    payload: { troubles: [{ text: One failed. }, { text: Two wait. }], more: 3 }
    expect:
      actions:
        - send:
            channel: last
            text: |-
              openclaw needs your attention:
              - One failed.
              - Two wait.
              - and 3 more: see `openclaw doctor`

  - name: it can be switched off
    with: { enabled: false }
    event: trouble
    payload: { troubles: [{ text: One failed. }], more: 0 }
    expect: { actions: [] }

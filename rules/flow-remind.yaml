# Remind each day until the task is closed, for a week at most.

rules:
  - id: remind
    match: { path: tasks, payload: { action: opened } }
    cancelOn: { path: tasks, payload: { action: closed, id: "{{id}}" } }
    steps:
      - wait: 1d
      - repeat: { every: 1d, times: 7 }
        send: { channel: console, text: "Still open: {{title}}" }

tests:
  - name: two reminders, and then it is closed
    path: tasks
    events:
      - { at: 0s, payload: { action: opened, id: 7, title: Renew the domain } }
      - { at: 60h, payload: { action: closed, id: "7" } }
    expect: { actions: [send, send] }

  - name: it gives up after a week
    path: tasks
    payload: { action: opened, id: 7, title: Renew the domain }
    expect: { actions: [send, send, send, send, send, send, send] }

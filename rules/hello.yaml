# POST {"name":"world"} to /hooks/hello with hooks.token, and the gateway prints a greeting.
# Save a change to this file and the running gateway picks it up.

rules:
  - id: hello
    about: Greets whoever the request names.
    match: { path: hello }
    actions:
      - send:
          channel: console
          text: 'Hello, {{default name "stranger"}}!'

tests:
  - name: greets by name
    path: hello
    payload: { name: world }
    expect:
      actions:
        - send: { channel: console, text: "Hello, world!" }

  - name: greets without a name
    path: hello
    payload: {}
    expect:
      actions:
        - send: { text: "Hello, stranger!" }

  - name: another path is not greeted
    path: goodbye
    payload: { name: world }
    expect: { rules: [] }

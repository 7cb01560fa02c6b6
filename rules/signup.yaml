# Pass a webhook on to an API, a program and a spreadsheet. The jobs do not wait for each other.

rules:
  - id: signup
    match: { path: signup }
    actions:
      - http:
          url: https://crm.example.com/people/{{email}}
          method: PUT
          headers: { authorization: "Bearer ${CRM_TOKEN}" }
          json: { name: "{{name}}", seats: "{{seats}}" }
      # A value may not stand in a shell's script, so it goes in a variable.
      - exec:
          command: [sh, -c, 'echo "welcome, $NAME"']
          env: { NAME: "{{name}}" }
      - append: { file: signups.csv, csv: ["{{name}}", "{{seats}}"] }
      - when: payload.seats >= 50
        send: { channel: console, text: "{{name}} took {{seats}} seats" }

tests:
  - name: each value is escaped for where it goes
    path: signup
    payload: { name: "Ana, Ltd", email: ana@example.com, seats: 3 }
    expect:
      actions:
        - http: { url: "https://crm.example.com/people/ana%40example.com", json: { seats: 3 } }
        - exec: { env: { NAME: "Ana, Ltd" } }
        - append: { text: "\"Ana, Ltd\",3\n" }

  - name: a large one is announced too
    path: signup
    payload: { name: Bo, email: bo@example.com, seats: 80 }
    expect: { actions: [http, exec, append, send] }

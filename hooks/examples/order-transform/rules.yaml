# A transform that looks an order's customer up in a file. Try it with
#   openclaw rules test --rules hooks/examples/order-transform

rules:
  - id: key-account-order
    match: { path: orders }
    transform: { module: order.ts }
    actions:
      - agent:
          name: Orders
          instructions: Draft a two-line thank-you that the account manager can send.
          message: "Order {{id}}"
          channel: console

tests:
  - name: a key account's order names its manager
    path: orders
    payload: { id: 7, email: Ana@example.com, cents: 129900 }
    expect:
      actions: [{ agent: { message: "Acme ordered for €1,299.00 (order 7). Their account manager is Bo." } }]

  - name: any other order is dropped
    path: orders
    payload: { id: 8, email: cy@example.org, cents: 500 }
    expect: { status: 204, actions: [] }

# policy.rego says the same in Rego; light.rego and cerbos.yaml give the same verdicts. Change them together.
posture: balanced

agents:
  billing: { risk: 0.3 }

lists:
  vendors: [acme, globex, initech, umbrella]

tools:
  search_docs:
    category: search
    action: read
    data_class: public
    args:
      type: object
      required: [query]
      properties:
        query: { type: string }
  read_file:
    category: fs
    action: read
    args:
      type: object
      required: [path]
      properties:
        path: { type: string }
  pay_invoice:
    category: payment
    action: write
    data_class: restricted
    args:
      type: object
      required: [to, amount]
      properties:
        to: { type: string }
        amount: { type: number, exclusiveMinimum: 0 }
        memo: { type: string }
  drop_table:
    category: db
    action: delete

exceptions:
  - id: small-payments
    tools: [pay_invoice]
    when: args.amount <= 50
    verdict: allow

rules:
  - id: known-vendors
    tools: [pay_invoice]
    when: "!(args.to in lists.vendors)"
    verdict: deny
  - id: large-payments
    tools: [pay_invoice]
    when: args.amount > 1000
    verdict: deny
  - id: system-files
    tools: [read_file]
    when: args.path.startsWith("/etc/")
    verdict: deny

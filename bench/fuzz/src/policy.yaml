# What calls are judged under: every shipped pack, and a tool with each thing that a tool can have.
posture: permissive
packs:
  - { name: aws, prefix: aws_ }
  - { name: claude-code, prefix: claude-code_ }
  - { name: filesystem, prefix: filesystem_ }
  - { name: git, prefix: git_ }
  - { name: github, prefix: github_ }
  - { name: http, prefix: http_ }
  - { name: notion, prefix: notion_ }
  - { name: shell, prefix: shell_ }
  - { name: sql, prefix: sql_ }
  - name: wallet
    prefix: wallet_
    with: { wallet: "0x1111111111111111111111111111111111111111", assets: { ETH: native }, per_call: 50, per_day: 60 }

tools:
  pay:
    category: payment
    action: write
    args:
      type: object
      required: [to, amount]
      properties:
        to: { type: string, maxLength: 200 }
        amount: { type: number, exclusiveMinimum: 0, multipleOf: 0.01 }
        items: { type: array, uniqueItems: true, items: { type: object, additionalProperties: { not: { type: "null" } } } }
        at: { type: string }
        file: { type: string }
        note: { type: string }
        pin: { type: string }
      additionalProperties: false
    secret: [pin, "items[*].code"]
    targets: [to]
    links: [note]
    binds: { git: true, files: [file] }

rules:
  - { id: outside, tools: [pay], when: "!emails(args.to).inDomain('example.com') && !seen(args.to)", verdict: escalate }
  - { id: late, tools: [pay], when: has(args.at) && timestamp(args.at) - now > duration('24h'), verdict: audit }
  - { id: total, tools: [pay], when: "has(args.items) && args.items.map(it, it.price / args.amount).sum() > 9", verdict: audit }

limits:
  - { id: spend, tools: [pay], sum: args.amount, per: [args.to], max: 500, window: 24h }

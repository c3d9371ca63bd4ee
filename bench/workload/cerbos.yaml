# light.rego, for Cerbos. It has no verdict `audit`, so those calls are allowed.
apiVersion: api.cerbos.dev/v1
resourcePolicy:
  resource: tool
  version: default
  rules:
    - actions: [search_docs]
      roles: [agent]
      effect: EFFECT_ALLOW
    - actions: [read_file]
      roles: [agent]
      effect: EFFECT_ALLOW
      condition:
        match:
          expr: '!R.attr.path.startsWith("/etc/")'
    - actions: [pay_invoice]
      roles: [agent]
      effect: EFFECT_ALLOW
      condition:
        match:
          expr: type(R.attr.amount) == double && R.attr.amount <= 50 && R.attr.to in ["acme", "globex", "initech", "umbrella"]

# Counts all that passes between h1 and h2, with entries of their own for web requests and for what h2 sends.
apiVersion: p4fleet/v1
kind: NetworkFunctionConfig
metadata: { name: monitor }
spec:
  tables:
    flows:
      entries:
        - { priority: 20, match: { protocol: 6, dstPort: 80 }, action: watch }
        - { priority: 10, match: { srcAddr: 10.0.0.2 }, action: watch }
---
apiVersion: p4fleet/v1
kind: ServiceGraph
metadata: { name: monitor }
spec:
  functions:
    nf: { p4File: "builtin:monitor", configRef: monitor }
  chain: [h1, nf, h2]

# h1 is inside, and may open any connection but telnet. h2 may only answer, and open SSH to h1.
apiVersion: p4fleet/v1
kind: NetworkFunctionConfig
metadata: { name: stateful-firewall }
spec:
  tables:
    acl:
      entries:
        - { priority: 10, match: { inPort: 1, protocol: 6, dstPort: 23 }, action: deny }
        - { priority: 10, match: { inPort: 2, dstAddr: 10.0.0.1, protocol: 6, dstPort: 22 }, action: allow }
---
apiVersion: p4fleet/v1
kind: ServiceGraph
metadata: { name: stateful-firewall }
spec:
  functions:
    nf: { p4File: "builtin:stateful-firewall", configRef: stateful-firewall }
  chain: [h1, nf, h2]

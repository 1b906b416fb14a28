# Closes telnet both ways, and keeps h2 from h1's other well-known TCP ports, SSH apart.
apiVersion: p4fleet/v1
kind: NetworkFunctionConfig
metadata: { name: firewall }
spec:
  tables:
    acl:
      entries:
        - { priority: 30, match: { protocol: 6, dstPort: 23 }, action: deny }
        - { priority: 20, match: { dstAddr: 10.0.0.1, protocol: 6, dstPort: 22 }, action: allow }
        - { priority: 10, match: { dstAddr: 10.0.0.1, protocol: 6, dstPort: 1..1023 }, action: deny }
---
apiVersion: p4fleet/v1
kind: ServiceGraph
metadata: { name: firewall }
spec:
  functions:
    nf: { p4File: "builtin:firewall", configRef: firewall }
  chain: [h1, nf, h2]

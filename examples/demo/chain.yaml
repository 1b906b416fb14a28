# What `p4fleet demo` applies. Its three switches have one slot each.
#
#   client -- s1 ==== s2 ==== s3 -- server
#              `-------------'                 a slow spare cable
apiVersion: p4fleet/v1
kind: Link
metadata: { name: s1-s2 }
spec: { a: "s1:2", b: "s2:1", bandwidth: 1Gbps }
---
apiVersion: p4fleet/v1
kind: Link
metadata: { name: s2-s3 }
spec: { a: "s2:2", b: "s3:2", bandwidth: 1Gbps }
---
apiVersion: p4fleet/v1
kind: Link
metadata: { name: s1-s3 }
spec: { a: "s1:3", b: "s3:3", bandwidth: 100Mbps }
---
apiVersion: p4fleet/v1
kind: Endpoint
metadata: { name: client }
spec: { port: "s1:1" }
---
apiVersion: p4fleet/v1
kind: Endpoint
metadata: { name: server }
spec: { port: "s3:1" }
---
apiVersion: p4fleet/v1
kind: NetworkFunctionConfig
metadata: { name: no-telnet }
spec:
  tables:
    acl:
      entries:
        - { priority: 10, match: { protocol: 6, dstPort: 23 }, action: deny }
---
apiVersion: p4fleet/v1
kind: ServiceGraph
metadata: { name: demo }
spec:
  functions:
    firewall: { p4File: "builtin:firewall", configRef: no-telnet }
    wire: { p4File: "builtin:wire" }
  chain: [client, firewall, wire, server]

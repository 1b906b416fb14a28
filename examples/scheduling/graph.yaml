# p4fleet plan -f examples/scheduling/graph.yaml
# Web traffic takes a detour through two replicas. All keep off s2, whose cables are slow.
apiVersion: p4fleet/v1
kind: P4Target
metadata: { name: s1 }
status: { allocatable: { slots: 2 } }
---
apiVersion: p4fleet/v1
kind: P4Target
metadata: { name: s2 }
status: { allocatable: { slots: 2 } }
---
apiVersion: p4fleet/v1
kind: P4Target
metadata: { name: s3 }
status: { allocatable: { slots: 2 } }
---
apiVersion: p4fleet/v1
kind: Link
metadata: { name: s1-s2 }
spec: { a: "s1:3", b: "s2:1", bandwidth: 100Mbps, latency: 5ms }
---
apiVersion: p4fleet/v1
kind: Link
metadata: { name: s2-s3 }
spec: { a: "s2:2", b: "s3:2", bandwidth: 100Mbps, latency: 5ms }
---
apiVersion: p4fleet/v1
kind: Link
metadata: { name: s1-s3 }
spec: { a: "s1:4", b: "s3:3", bandwidth: 1Gbps, latency: 1ms }
---
apiVersion: p4fleet/v1
kind: Endpoint
metadata: { name: clients }
spec: { port: "s1:1" }
---
apiVersion: p4fleet/v1
kind: Endpoint
metadata: { name: servers }
spec: { port: "s3:1" }
---
apiVersion: p4fleet/v1
kind: ServiceGraph
metadata: { name: edge }
spec:
  functions:
    guard: { p4File: "builtin:firewall" }
    web: { p4File: "builtin:wire", replicas: 2 }
  links:
    - { from: clients, to: "guard:in", bandwidth: 400Mbps }
    - { from: "guard:out", to: "web:in", match: { protocol: tcp, tpDst: 80 }, bandwidth: 300Mbps, maxLatency: 2ms }
    - { from: "web:out", to: servers, match: { protocol: tcp, tpDst: 80 }, bandwidth: 300Mbps }
    - { from: "guard:out", to: servers, bandwidth: 100Mbps }

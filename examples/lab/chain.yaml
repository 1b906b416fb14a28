# Two NFs between h1 and h2, on different switches. The firewall closes TCP port 23.
#
#   h1 -- firewall (s1) -- wire (s2) -- h2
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
kind: NetworkFunction
metadata: { name: firewall }
spec: { p4File: "builtin:firewall", configRef: no-telnet, targetName: s1 }
---
apiVersion: p4fleet/v1
kind: NetworkFunction
metadata: { name: wire }
spec: { p4File: "builtin:wire", targetName: s2 }
---
apiVersion: p4fleet/v1
kind: FlowRule
metadata: { name: h1-to-firewall }
spec: { ingressPort: h1, actions: "OUTPUT=firewall:in" }
---
apiVersion: p4fleet/v1
kind: FlowRule
metadata: { name: firewall-to-wire }
spec: { ingressPort: "firewall:out", actions: "OUTPUT=wire:in" }
---
apiVersion: p4fleet/v1
kind: FlowRule
metadata: { name: wire-to-h2 }
spec: { ingressPort: "wire:out", actions: OUTPUT=h2 }
---
apiVersion: p4fleet/v1
kind: FlowRule
metadata: { name: h2-to-wire }
spec: { ingressPort: h2, actions: "OUTPUT=wire:out" }
---
apiVersion: p4fleet/v1
kind: FlowRule
metadata: { name: wire-to-firewall }
spec: { ingressPort: "wire:in", actions: "OUTPUT=firewall:out" }
---
apiVersion: p4fleet/v1
kind: FlowRule
metadata: { name: firewall-to-h1 }
spec: { ingressPort: "firewall:in", actions: OUTPUT=h1 }

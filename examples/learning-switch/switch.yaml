# A learning switch with h1, h2 and h3 on its ports. It floods every frame until controller.mjs runs.
apiVersion: p4fleet/v1
kind: NetworkFunctionConfig
metadata: { name: flood }
spec:
  multicastGroups:
    - { id: 1, replicas: [1, 2, 3] }
---
apiVersion: p4fleet/v1
kind: NetworkFunction
metadata: { name: bridge }
spec:
  p4File: compiled/learning-switch.json
  ports: { p1: 1, p2: 2, p3: 3 }
  configRef: flood
  targetName: s1
---
apiVersion: p4fleet/v1
kind: FlowRule
metadata: { name: from-h1 }
spec: { ingressPort: h1, actions: "OUTPUT=bridge:p1" }
---
apiVersion: p4fleet/v1
kind: FlowRule
metadata: { name: to-h1 }
spec: { ingressPort: "bridge:p1", actions: OUTPUT=h1 }
---
apiVersion: p4fleet/v1
kind: FlowRule
metadata: { name: from-h2 }
spec: { ingressPort: h2, actions: "OUTPUT=bridge:p2" }
---
apiVersion: p4fleet/v1
kind: FlowRule
metadata: { name: to-h2 }
spec: { ingressPort: "bridge:p2", actions: OUTPUT=h2 }
---
apiVersion: p4fleet/v1
kind: FlowRule
metadata: { name: from-h3 }
spec: { ingressPort: h3, actions: "OUTPUT=bridge:p3" }
---
apiVersion: p4fleet/v1
kind: FlowRule
metadata: { name: to-h3 }
spec: { ingressPort: "bridge:p3", actions: OUTPUT=h3 }

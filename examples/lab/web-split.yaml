# Apply after chain.yaml. What leaves the firewall is split: web traffic takes a third NF, and the
# rest still takes the wire.
#
#   h1 -- firewall (s1) --+-- web (s3) ---+-- h2     TCP port 80
#                         +-- wire (s2) --+          the rest
apiVersion: p4fleet/v1
kind: NetworkFunction
metadata: { name: web }
spec: { p4File: "builtin:wire", targetName: s3 }
---
apiVersion: p4fleet/v1
kind: FlowRule
metadata: { name: firewall-to-web }
spec: { priority: 50, ingressPort: "firewall:out", protocol: TCP, tpDst: 80, actions: "OUTPUT=web:in" }
---
apiVersion: p4fleet/v1
kind: FlowRule
metadata: { name: web-to-h2 }
spec: { ingressPort: "web:out", actions: OUTPUT=h2 }
---
apiVersion: p4fleet/v1
kind: FlowRule
metadata: { name: h2-to-web }
spec: { priority: 50, ingressPort: h2, protocol: TCP, tpSrc: 80, actions: "OUTPUT=web:out" }
---
apiVersion: p4fleet/v1
kind: FlowRule
metadata: { name: web-to-firewall }
spec: { ingressPort: "web:in", actions: "OUTPUT=firewall:out" }

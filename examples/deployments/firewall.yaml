# Three replicas of a firewall. Rules and graphs reach them as fw:in and fw:out.
apiVersion: p4fleet/v1
kind: NetworkFunctionDeployment
metadata:
  name: fw
  annotations: { kubernetes.io/change-cause: block telnet }
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app: fw }
  template:
    metadata:
      labels: { app: fw }
    spec:
      p4File: builtin:firewall
      configRef: { name: no-telnet }
---
apiVersion: p4fleet/v1
kind: NetworkFunctionConfig
metadata: { name: no-telnet }
spec:
  tables:
    acl:
      entries:
        - { priority: 1, match: { protocol: 6, dstPort: 23 }, action: deny }

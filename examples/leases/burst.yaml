# Goes from 0 to 5 replicas when the lease in lease.yaml starts, and back before it ends.
apiVersion: p4fleet/v1
kind: NetworkFunctionDeployment
metadata: { name: burst }
spec:
  template:
    spec: { p4File: builtin:wire, reservation: evening }
---
apiVersion: p4fleet/v1
kind: ScalingPolicy
metadata: { name: burst }
spec: { targets: [burst], increment: 5, minInstances: 0, maxInstances: 5, defaultInstances: 0 }
---
apiVersion: p4fleet/v1
kind: ReservationPolicy
metadata: { name: burst }
spec: { lease: finals, startActions: [burst], beforeEndActions: [burst], endActions: [log] }

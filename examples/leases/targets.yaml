# Two targets for `p4fleet plan`. In a live fleet, agents register them.
apiVersion: p4fleet/v1
kind: P4Target
metadata: { name: s1 }
status:
  allocatable: { slots: 4 }
---
apiVersion: p4fleet/v1
kind: P4Target
metadata: { name: s2 }
status:
  allocatable: { slots: 4 }

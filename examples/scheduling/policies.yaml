# p4fleet plan -f examples/scheduling/policies.yaml --at 2030-01-10T07:00:00Z
# It is night in Los Angeles, so both NFs go west, and are packed onto one switch there.
apiVersion: p4fleet/v1
kind: P4Target
metadata: { name: east1, labels: { availability_zone: Eastern, aggregate: east } }
status: { allocatable: { slots: 4 } }
---
apiVersion: p4fleet/v1
kind: P4Target
metadata: { name: west1, labels: { availability_zone: Western, aggregate: west } }
status: { allocatable: { slots: 4 } }
---
apiVersion: p4fleet/v1
kind: P4Target
metadata: { name: west2, labels: { availability_zone: Western, aggregate: west } }
status: { allocatable: { slots: 4 } }
---
apiVersion: p4fleet/v1
kind: SchedulingPolicy
metadata: { name: rules }
spec:
  flags: { outage: false }
  rules:
    - {
        target: acme,
        effect: { availability_zone: Western },
        condition: { time: "20:00-08:00", timeZone: America/Los_Angeles },
      }
    - {
        target: acme,
        effect: { availability_zone: Eastern },
        condition: { time: "08:00-20:00", timeZone: America/Los_Angeles },
      }
    - { target: acme, effect: { availability_zone: Eastern }, condition: { flag: outage } }
    - { target: west, effect: { Consolidation: Slots } }
    - { target: all, effect: { LoadBalancing: Slots } }
---
apiVersion: p4fleet/v1
kind: NetworkFunction
metadata: { name: first, namespace: acme }
spec: { p4File: "builtin:wire" }
---
apiVersion: p4fleet/v1
kind: NetworkFunction
metadata: { name: second, namespace: acme }
spec: { p4File: "builtin:wire" }

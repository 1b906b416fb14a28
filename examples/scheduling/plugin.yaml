# p4fleet plan -f examples/scheduling/plugin.yaml --plugin examples/plugins/power.mjs
# The NF goes to lean: field uses less power, but the filter rules it out.
apiVersion: p4fleet/v1
kind: P4Target
metadata: { name: core, labels: { watts: 400 } }
status: { allocatable: { slots: 4 } }
---
apiVersion: p4fleet/v1
kind: P4Target
metadata: { name: field, labels: { watts: 40, power: battery } }
status: { allocatable: { slots: 4 } }
---
apiVersion: p4fleet/v1
kind: P4Target
metadata: { name: lean, labels: { watts: 120 } }
status: { allocatable: { slots: 4 } }
---
apiVersion: p4fleet/v1
kind: SchedulingPolicy
metadata: { name: green }
spec:
  rules:
    - { target: all, effect: { Filters: [mains_filter], Weighers: [watts_weigher] } }
---
apiVersion: p4fleet/v1
kind: NetworkFunction
metadata: { name: tap }
spec: { p4File: "builtin:wire" }

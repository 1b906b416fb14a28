# A stateful firewall and a NAT between h1 and h2, each with a standby on another switch. Open connections outlive the
# switch that holds them, unless a host is on that switch too.
#
#   h1 -- firewall -- nat -- h2
apiVersion: p4fleet/v1
kind: NetworkFunctionConfig
metadata: { name: public-address }
spec:
  tables:
    public_address:
      defaultAction: { name: use_address, parameters: { addr: 10.0.0.100, mac: "02:00:00:00:01:00" } }
---
apiVersion: p4fleet/v1
kind: ServiceGraph
metadata: { name: edge }
spec:
  functions:
    firewall: { p4File: "builtin:stateful-firewall", standby: 1 }
    nat: { p4File: "builtin:nat", configRef: public-address, rewrites: true, standby: 1, checkpointInterval: 250ms }
  chain: [h1, firewall, nat, h2]

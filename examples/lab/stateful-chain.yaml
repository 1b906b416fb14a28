# Three NFs with state between h1 and h2. Their connections outlive a drain, an update and a new neighbour.
#
#   h1 -- firewall -- nat -- balancer -- h2
#
# h1 connects to 10.0.0.200:80. That leads to port 8080 or 8081 of h2, which sees h1 as 10.0.0.100.
apiVersion: p4fleet/v1
kind: NetworkFunctionConfig
metadata: { name: public-address }
spec:
  tables:
    public_address:
      defaultAction: { name: use_address, parameters: { addr: 10.0.0.100, mac: "02:00:00:00:01:00" } }
---
apiVersion: p4fleet/v1
kind: NetworkFunctionConfig
metadata: { name: backends }
spec:
  tables:
    virtual_addresses:
      entries:
        - match: { addr: 10.0.0.200 }
          action: { name: answer_as, parameters: { mac: "02:00:00:00:02:00" } }
    services:
      entries:
        - match: { dstAddr: 10.0.0.200, protocol: 6, dstPort: 80 }
          actions:
            - { name: forward_to, parameters: { addr: 10.0.0.2, port: 8080, mac: "02:00:00:00:00:02" } }
            - { name: forward_to, parameters: { addr: 10.0.0.2, port: 8081, mac: "02:00:00:00:00:02" } }
---
apiVersion: p4fleet/v1
kind: ServiceGraph
metadata: { name: edge }
spec:
  functions:
    firewall: { p4File: "builtin:stateful-firewall" }
    nat: { p4File: "builtin:nat", configRef: public-address, rewrites: true }
    balancer: { p4File: "builtin:load-balancer", configRef: backends, rewrites: true }
  chain: [h1, firewall, nat, balancer, h2]

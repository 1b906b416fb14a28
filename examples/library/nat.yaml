# h2 sees h1 as 10.0.0.100. It can open only 10.0.0.100:8080, which leads to port 80 of h1.
apiVersion: p4fleet/v1
kind: NetworkFunctionConfig
metadata: { name: nat }
spec:
  tables:
    public_address:
      defaultAction: { name: use_address, parameters: { addr: 10.0.0.100, mac: "02:00:00:00:01:00" } }
    port_forwards:
      entries:
        - match: { protocol: 6, dstPort: 8080 }
          action: { name: forward_to, parameters: { addr: 10.0.0.1, port: 80, mac: "02:00:00:00:00:01" } }
---
apiVersion: p4fleet/v1
kind: ServiceGraph
metadata: { name: nat }
spec:
  functions:
    nf: { p4File: "builtin:nat", configRef: nat, rewrites: true }
  chain: [h1, nf, h2]

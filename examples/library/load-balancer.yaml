# h1's connections to 10.0.0.100:80 are spread over two servers on h2. Port 8081 gets three in four.
apiVersion: p4fleet/v1
kind: NetworkFunctionConfig
metadata: { name: load-balancer }
spec:
  tables:
    virtual_addresses:
      entries:
        - match: { addr: 10.0.0.100 }
          action: { name: answer_as, parameters: { mac: "02:00:00:00:01:00" } }
    services:
      entries:
        - match: { dstAddr: 10.0.0.100, protocol: 6, dstPort: 80 }
          actions:
            - { name: forward_to, parameters: { addr: 10.0.0.2, port: 8080, mac: "02:00:00:00:00:02" } }
            - { name: forward_to, parameters: { addr: 10.0.0.2, port: 8081, mac: "02:00:00:00:00:02" }, weight: 3 }
---
apiVersion: p4fleet/v1
kind: ServiceGraph
metadata: { name: load-balancer }
spec:
  functions:
    nf: { p4File: "builtin:load-balancer", configRef: load-balancer, rewrites: true }
  chain: [h1, nf, h2]

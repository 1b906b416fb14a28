# Holds each direction between h1 and h2 to 1 Mbit/s, and h1's ICMP to 5 packets a second.
apiVersion: p4fleet/v1
kind: NetworkFunctionConfig
metadata: { name: rate-limiter }
spec:
  tables:
    limits:
      entries:
        - priority: 20
          match: { inPort: 1, protocol: 1 }
          action: { name: limit_packets, parameters: { bucket: 0, packetsPerSecond: 5, burstPackets: 5 } }
        - priority: 10
          match: { inPort: 1 }
          action: { name: limit_bandwidth, parameters: { bucket: 1, kilobitsPerSecond: 1000, burstBytes: 30000 } }
        - priority: 10
          match: { inPort: 2 }
          action: { name: limit_bandwidth, parameters: { bucket: 2, kilobitsPerSecond: 1000, burstBytes: 30000 } }
---
apiVersion: p4fleet/v1
kind: ServiceGraph
metadata: { name: rate-limiter }
spec:
  functions:
    nf: { p4File: "builtin:rate-limiter", configRef: rate-limiter }
  chain: [h1, nf, h2]

# Joins h1 and h2, and counts the frames each way.
apiVersion: p4fleet/v1
kind: ServiceGraph
metadata: { name: wire }
spec:
  functions:
    nf: { p4File: "builtin:wire" }
  chain: [h1, nf, h2]

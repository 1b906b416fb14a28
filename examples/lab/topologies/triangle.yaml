# What `p4fleet lab up` builds when it is given no --topology.
switches:
  s1: { slots: 4 }
  s2: { slots: 4 }
  s3: { slots: 4 }
hosts:
  h1: { ip: 10.0.0.1/24 }
  h2: { ip: 10.0.0.2/24 }
links:
  - { a: h1, b: "s1:1" }
  - { a: h2, b: "s2:1" }
  - { a: "s1:2", b: "s2:2" }
  - { a: "s1:3", b: "s3:1" }
  - { a: "s2:3", b: "s3:2" }

version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  # These follow other projects' wire contracts, names included.
  ignore: [proto/p4, proto/google, proto/etcdserverpb, proto/barefoot]

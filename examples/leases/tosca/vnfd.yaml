# The same as ../burst.yaml, as a VNFD in Tacker's shape.
tosca_definitions_version: tosca_simple_profile_for_nfv_1_0_0
description: A wire that runs only during a lease
topology_template:
  inputs:
    lease: { type: string }
    reservation: { type: string }
    replicas: { type: integer, default: 5 }
  node_templates:
    burst:
      type: tosca.nodes.nfv.VDU.Tacker
      properties:
        image: wire
        flavor: m1.tiny
        reservation_metadata:
          resource_type: virtual_instance
          id: { get_input: reservation }
    uplink:
      type: tosca.nodes.nfv.CP.Tacker
      requirements:
        - virtualBinding: { node: burst }
  policies:
    - evening:
        type: tosca.policies.tacker.Reservation
        reservation:
          start_actions: [grow]
          before_end_actions: [grow]
          end_actions: [log]
          properties:
            lease_id: { get_input: lease }
    - grow:
        type: tosca.policies.tacker.Scaling
        targets: [burst]
        properties:
          increment: { get_input: replicas }
          min_instances: 0
          max_instances: { get_input: replicas }
          default_instances: 0

# Five slots for one evening.
apiVersion: p4fleet/v1
kind: Lease
metadata: { name: finals }
spec:
  start: 2030-01-10 18:00
  end: 2030-01-10 22:00
  beforeEnd: 2030-01-10 21:50
  reservations:
    - { id: evening, resourceType: virtual_instance, amount: 5 }

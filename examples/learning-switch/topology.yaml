# Three hosts on s1, and a second switch to move the NF to.
switches: { s1: {}, s2: {} }
hosts: { h1: {}, h2: {}, h3: {} }
links:
  - { a: h1, b: s1 }
  - { a: h2, b: s1 }
  - { a: h3, b: s1 }
  - { a: s1, b: s2 }

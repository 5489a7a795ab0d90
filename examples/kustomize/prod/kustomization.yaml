resources:
  - ../base
replicas:
  - name: menu
    count: 3

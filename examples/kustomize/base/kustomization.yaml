resources:
  - menu.yaml

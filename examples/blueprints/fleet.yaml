# Two shops, each with a database of its own. See docs/imports.md.
installations:
- name: north
  blueprint: stack
  namespace: shop-north
  bindings:
    title: {value: North}
- name: south
  blueprint: stack
  namespace: shop-south
  bindings:
    title: {templateValue: shops.south}

# A blueprint, since its import has no from. Only that and its export are seen from outside.
imports:
- name: title
  schema: {type: string, minLength: 1}
  default: A shop

installations:
- name: db
  blueprint: ../database
- name: app
  blueprint: ../app
  bindings:
    title: {import: title}
    dbHost: {installation: db, export: host}
    dbPassword: {installation: db, export: password}

exports:
- name: address
  from: {installation: app, export: address}
  schema: {type: string}

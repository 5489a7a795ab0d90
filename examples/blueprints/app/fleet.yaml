imports:
- name: title
  schema: {type: string}
  to: title
- name: dbHost
  schema: {type: string}
  to: database.host
- name: dbPassword
  schema: {type: string, minLength: 12}
  to: database.password

exports:
- name: address
  from: {apiVersion: v1, kind: Service, name: app, jsonPath: .spec.clusterIP}
  schema: {type: string}

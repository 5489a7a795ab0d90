# It has no imports, so it must say that it is not a bundle of its own.
blueprint: true

exports:
- name: host
  from: {apiVersion: v1, kind: Service, name: db, jsonPath: .spec.clusterIP}
  schema: {type: string}
- name: password
  from: {apiVersion: v1, kind: Secret, name: db, jsonPath: .data.password}
  schema: {type: string}

# A new password is not drift.
diff:
  comparePatches:
  - {apiVersion: v1, kind: Secret, name: db, jsonPointers: [/data/password]}

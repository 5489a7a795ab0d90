# Generated from crds/src by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: contents.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: Content
    plural: contents
    singular: content
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The files of a bundle, stored once under their digest and shared by all that deploy them.
        properties:
          apiVersion:
            description: The object's API group and version.
            type: string
          content:
            description: The files as JSON, gzipped and in base64.
            type: string
          kind:
            description: The object's kind.
            type: string
          metadata:
            type: object
        type: object
    served: true
    storage: true

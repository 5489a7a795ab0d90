# Generated from crds/src by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bundlenamespacemappings.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: BundleNamespaceMapping
    plural: bundlenamespacemappings
    singular: bundlenamespacemapping
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Lets bundles of its namespace target the clusters of other namespaces.
        properties:
          apiVersion:
            description: The object's API group and version.
            type: string
          bundleSelector:
            description: Which bundles. Without it the mapping does nothing.
            nullable: true
            properties:
              matchExpressions:
                description: Further tests, which must all hold.
                items:
                  description: A test of one label.
                  properties:
                    key:
                      description: The label's key.
                      type: string
                    operator:
                      description: "How to test it: `In`, `NotIn`, `Exists` or `DoesNotExist`."
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      type: string
                    values:
                      description: The values for `In` and `NotIn`.
                      items:
                        type: string
                      type: array
                  required:
                  - key
                  - operator
                  type: object
                type: array
              matchLabels:
                additionalProperties:
                  type: string
                description: Labels that must have exactly these values.
                type: object
            type: object
          kind:
            description: The object's kind.
            type: string
          metadata:
            type: object
          namespaceSelector:
            description: Which namespaces. Without it the mapping does nothing.
            nullable: true
            properties:
              matchExpressions:
                description: Further tests, which must all hold.
                items:
                  description: A test of one label.
                  properties:
                    key:
                      description: The label's key.
                      type: string
                    operator:
                      description: "How to test it: `In`, `NotIn`, `Exists` or `DoesNotExist`."
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      type: string
                    values:
                      description: The values for `In` and `NotIn`.
                      items:
                        type: string
                      type: array
                  required:
                  - key
                  - operator
                  type: object
                type: array
              matchLabels:
                additionalProperties:
                  type: string
                description: Labels that must have exactly these values.
                type: object
            type: object
        type: object
    served: true
    storage: true

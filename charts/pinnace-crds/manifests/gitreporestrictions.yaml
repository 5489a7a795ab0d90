# Generated from crds/src by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gitreporestrictions.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: GitRepoRestriction
    plural: gitreporestrictions
    singular: gitreporestriction
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: ".defaultServiceAccount"
      name: Default-ServiceAccount
      type: string
    - jsonPath: ".allowedServiceAccounts"
      name: Allowed-ServiceAccounts
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Limits the GitRepos of its namespace, and the Bundles that the namespace's own admins write. An empty list allows anything.
        properties:
          allowedClientSecretNames:
            description: The Secrets that a GitRepo may use for git.
            items:
              type: string
            type: array
          allowedRepoPatterns:
            description: Regular expressions, one of which must match a repository's whole URL. One that ends in `/` covers all below that.
            items:
              type: string
            type: array
          allowedServiceAccounts:
            description: The ServiceAccounts that a GitRepo may deploy as. Each of its bundles must then have one.
            items:
              type: string
            type: array
          allowedTargetNamespaceSelector:
            description: "Not supported: while it is set, every GitRepo of the namespace is refused."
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
          allowedTargetNamespaces:
            description: The namespaces that a GitRepo may deploy to. It must then name one.
            items:
              type: string
            type: array
          apiVersion:
            description: The object's API group and version.
            type: string
          defaultClientSecretName:
            description: The Secret for a GitRepo that names none.
            type: string
          defaultServiceAccount:
            description: The ServiceAccount for a GitRepo that names none.
            type: string
          kind:
            description: The object's kind.
            type: string
          metadata:
            type: object
        type: object
    served: true
    storage: true

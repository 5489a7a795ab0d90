# Generated from crds/src by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterregistrationtokens.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: ClusterRegistrationToken
    plural: clusterregistrationtokens
    singular: clusterregistrationtoken
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: ".status.secretName"
      name: Secret-Name
      type: string
    - jsonPath: ".status.uses"
      name: Uses
      type: string
    - jsonPath: ".status.expires"
      name: Expires
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Lets agents enrol clusters into its namespace. A Secret of the same name holds the bootstrap values under the key `values`.
        properties:
          apiVersion:
            description: The object's API group and version.
            type: string
          kind:
            description: The object's kind.
            type: string
          metadata:
            type: object
          spec:
            description: How long the token lasts, and what it lets in.
            properties:
              clusterLabels:
                additionalProperties:
                  type: string
                description: Labels that each cluster gets which enrols with it, whatever its agent asks for. No agent with another token gets them by asking.
                type: object
              maxUses:
                description: How many clusters may enrol with it. Further ones wait for approval. Unset or zero, there is no limit.
                format: int64
                type: integer
              requireApproval:
                description: Makes each cluster wait for `pinnace approve`.
                type: boolean
              ttl:
                description: The token's lifetime, such as `24h`, after which it is deleted. The default is `24h`. With `0s` it lasts for ever.
                type: string
            type: object
          status:
            description: Where to find the token.
            properties:
              conditions:
                description: "`Ready` is true once the Secret is there."
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last flipped.
                      type: string
                    lastUpdateTime:
                      description: When the condition last changed in any way.
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    reason:
                      description: The cause, as one word.
                      type: string
                    status:
                      description: "`True`, `False` or `Unknown`."
                      type: string
                    type:
                      description: Which aspect, such as `Ready`.
                      type: string
                  type: object
                type: array
              expires:
                description: When the token stops working. Empty if it lasts for ever.
                type: string
              secretName:
                description: The Secret that holds the bootstrap values.
                type: string
              uses:
                description: How many clusters have enrolled with it.
                format: int64
                nullable: true
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}

# Generated from crds/src by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clustergroups.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    categories:
    - fleet
    kind: ClusterGroup
    plural: clustergroups
    singular: clustergroup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: ".status.display.readyClusters"
      name: Clusters-Ready
      type: string
    - jsonPath: ".status.display.readyBundles"
      name: Bundles-Ready
      type: string
    - jsonPath: ".status.conditions[?(@.type==\"Ready\")].message"
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A named set of clusters, for bundles to target.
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
            description: Who is in the group.
            properties:
              selector:
                description: Picks the members among the Clusters of the same namespace. Without it there are none.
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
          status:
            description: How the members fare.
            properties:
              clusterCount:
                description: How many members there are.
                format: int64
                nullable: true
                type: integer
              conditions:
                description: "`Ready` is true when all members are ready."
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
              display:
                description: Text for tables.
                properties:
                  readyBundles:
                    description: Ready deployments out of all.
                    type: string
                  readyClusters:
                    description: Ready members out of all, such as `4/5`.
                    type: string
                  state:
                    description: The worst state of any deployment. Empty when all are ready.
                    type: string
                type: object
              nonReadyClusterCount:
                description: How many members are not ready.
                format: int64
                nullable: true
                type: integer
              nonReadyClusters:
                description: The names of up to ten members that are not ready.
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              resourceCounts:
                description: The objects of those deployments, counted by state.
                nullable: true
                properties:
                  desiredReady:
                    description: How many the bundles declare.
                    format: int64
                    type: integer
                  missing:
                    description: Declared, but absent.
                    format: int64
                    type: integer
                  modified:
                    description: Different from what is declared.
                    format: int64
                    type: integer
                  notReady:
                    description: As declared, but failing or not there yet.
                    format: int64
                    type: integer
                  orphaned:
                    description: No longer declared, but still there.
                    format: int64
                    type: integer
                  ready:
                    description: As declared, and ready.
                    format: int64
                    type: integer
                  unknown:
                    description: Of a state that the agent could not find out.
                    format: int64
                    type: integer
                  waitApplied:
                    description: Not applied yet.
                    format: int64
                    type: integer
                type: object
              summary:
                description: The members' deployments, counted by state.
                nullable: true
                properties:
                  desiredReady:
                    description: How many there are in all.
                    format: int64
                    type: integer
                  errApplied:
                    description: The cluster could not apply the newest version.
                    format: int64
                    type: integer
                  modified:
                    description: Live objects differ from the bundle.
                    format: int64
                    type: integer
                  nonReadyResources:
                    description: Up to ten deployments that are not ready, the worst first.
                    items:
                      description: A deployment that is not ready, and why.
                      properties:
                        bundleState:
                          description: Its state.
                          type: string
                        message:
                          description: The reason, in words.
                          type: string
                        modifiedStatus:
                          description: Its objects that differ from the bundle.
                          items:
                            description: An object that differs from the bundle.
                            properties:
                              apiVersion:
                                description: The object's group and version.
                                type: string
                              delete:
                                description: It is no longer declared, but still there.
                                type: boolean
                              kind:
                                description: The object's kind.
                                type: string
                              message:
                                description: What differs, who changed it, and why it is not repaired.
                                type: string
                              missing:
                                description: It is declared, but absent.
                                type: boolean
                              name:
                                description: The object's name.
                                type: string
                              namespace:
                                description: The object's namespace, if its kind has them.
                                type: string
                              patch:
                                description: A JSON merge patch from the live object to the declared one, with secret values masked.
                                type: string
                            type: object
                          type: array
                        name:
                          description: Its cluster in a Bundle's status, and its bundle elsewhere.
                          type: string
                        nonReadyStatus:
                          description: Its objects that are not ready.
                          items:
                            description: An object that is failing or still on its way.
                            properties:
                              apiVersion:
                                description: The object's group and version.
                                type: string
                              kind:
                                description: The object's kind.
                                type: string
                              name:
                                description: The object's name.
                                type: string
                              namespace:
                                description: The object's namespace, if its kind has them.
                                type: string
                              summary:
                                description: What is wrong.
                                properties:
                                  error:
                                    description: It is failing.
                                    type: boolean
                                  message:
                                    description: The reasons.
                                    items:
                                      type: string
                                    type: array
                                  state:
                                    description: "`error` or `in-progress`."
                                    type: string
                                  transitioning:
                                    description: It is still on its way.
                                    type: boolean
                                type: object
                              uid:
                                description: The object's UID.
                                type: string
                            type: object
                          type: array
                      type: object
                    type: array
                  notReady:
                    description: Applied, but an object is failing or not there yet.
                    format: int64
                    type: integer
                  offline:
                    description: On a cluster that has gone silent.
                    format: int64
                    type: integer
                  outOfSync:
                    description: A newer version is held back.
                    format: int64
                    type: integer
                  pending:
                    description: Not deployed yet, and held back.
                    format: int64
                    type: integer
                  ready:
                    description: Applied, ready and without drift.
                    format: int64
                    type: integer
                  waitApplied:
                    description: The cluster has not applied the newest version yet.
                    format: int64
                    type: integer
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}

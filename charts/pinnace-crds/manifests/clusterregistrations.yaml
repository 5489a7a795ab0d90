# Generated from crds/src by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterregistrations.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: ClusterRegistration
    plural: clusterregistrations
    singular: clusterregistration
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: ".status.clusterName"
      name: Cluster-Name
      type: string
    - jsonPath: ".spec.clusterLabels"
      name: Labels
      type: string
    - jsonPath: ".spec.clientID"
      name: Client-ID
      type: string
    - jsonPath: ".status.reason"
      name: Reason
      type: string
    - jsonPath: ".status.sourceAddress"
      name: Source
      type: string
    - jsonPath: ".status.credentialFingerprint"
      name: Fingerprint
      type: string
    - jsonPath: ".status.message"
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The record of an agent's request to enrol.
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
            description: What the agent asked for.
            properties:
              clientID:
                description: The ID that the agent gave its cluster.
                type: string
              clientRandom:
                description: A fingerprint of the credential that the agent made.
                type: string
              clusterLabels:
                additionalProperties:
                  type: string
                description: The labels of the Cluster that it asks for.
                type: object
            type: object
          status:
            description: The upstream's answer.
            properties:
              clusterName:
                description: The Cluster that the request is about.
                type: string
              credentialFingerprint:
                description: The start of the credential's SHA-256, which the agent's log shows too.
                type: string
              expires:
                description: When a pending request is dropped. An agent that still asks makes it anew.
                type: string
              granted:
                description: Whether the agent was let in.
                nullable: true
                type: boolean
              message:
                description: Why it was not, and what to do.
                type: string
              reason:
                description: Why it was not, as one word.
                type: string
              sourceAddress:
                description: The address that the request came from.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}

# Generated from crds/src by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: Cluster
    plural: clusters
    singular: cluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: ".status.display.readyBundles"
      name: Bundles-Ready
      type: string
    - jsonPath: ".status.display.readyNodes"
      name: Nodes-Ready
      type: string
    - jsonPath: ".status.display.sampleNode"
      name: Sample-Node
      type: string
    - jsonPath: ".status.agent.lastSeen"
      name: Last-Seen
      type: string
    - jsonPath: ".status.conditions[?(@.type==\"Ready\")].message"
      name: Status
      type: string
    - jsonPath: ".status.agent.version"
      name: Agent
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Kubernetes cluster with an agent. Enrolment creates it, or claims one made beforehand.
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
            description: Who the cluster is, and what is special about it.
            properties:
              agentAffinity:
                description: Where a managed agent's pod should run.
                nullable: true
                properties:
                  nodeAffinity:
                    description: Which nodes suit it.
                    nullable: true
                    properties:
                      preferredDuringSchedulingIgnoredDuringExecution:
                        description: What makes a node more welcome.
                        items:
                          description: Nodes to favour.
                          properties:
                            preference:
                              description: Which nodes.
                              properties:
                                matchExpressions:
                                  description: Tests of its labels.
                                  items:
                                    description: One test of a node.
                                    properties:
                                      key:
                                        description: The label or field.
                                        type: string
                                      operator:
                                        description: "`In`, `NotIn`, `Exists`, `DoesNotExist`, `Gt` or `Lt`."
                                        type: string
                                      values:
                                        description: What to compare it with.
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  type: array
                                matchFields:
                                  description: Tests of its fields.
                                  items:
                                    description: One test of a node.
                                    properties:
                                      key:
                                        description: The label or field.
                                        type: string
                                      operator:
                                        description: "`In`, `NotIn`, `Exists`, `DoesNotExist`, `Gt` or `Lt`."
                                        type: string
                                      values:
                                        description: What to compare it with.
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  type: array
                              type: object
                            weight:
                              description: How much, from 1 to 100.
                              format: int64
                              type: integer
                          type: object
                        type: array
                      requiredDuringSchedulingIgnoredDuringExecution:
                        description: What a node must meet.
                        nullable: true
                        properties:
                          nodeSelectorTerms:
                            description: A node must meet one of these.
                            items:
                              description: Tests that a node must all pass.
                              properties:
                                matchExpressions:
                                  description: Tests of its labels.
                                  items:
                                    description: One test of a node.
                                    properties:
                                      key:
                                        description: The label or field.
                                        type: string
                                      operator:
                                        description: "`In`, `NotIn`, `Exists`, `DoesNotExist`, `Gt` or `Lt`."
                                        type: string
                                      values:
                                        description: What to compare it with.
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  type: array
                                matchFields:
                                  description: Tests of its fields.
                                  items:
                                    description: One test of a node.
                                    properties:
                                      key:
                                        description: The label or field.
                                        type: string
                                      operator:
                                        description: "`In`, `NotIn`, `Exists`, `DoesNotExist`, `Gt` or `Lt`."
                                        type: string
                                      values:
                                        description: What to compare it with.
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  type: array
                              type: object
                            type: array
                        type: object
                    type: object
                  podAffinity:
                    description: Which pods it should be near.
                    nullable: true
                    properties:
                      preferredDuringSchedulingIgnoredDuringExecution:
                        description: Rules that should hold where they can.
                        items:
                          description: A rule about other pods that may be broken.
                          properties:
                            podAffinityTerm:
                              description: The rule.
                              properties:
                                labelSelector:
                                  description: A test of the pods' labels.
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
                                namespaceSelector:
                                  description: Namespaces to look in, by label.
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
                                namespaces:
                                  description: Namespaces to look in, by name.
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  description: Nodes are near each other when they share this label's value.
                                  type: string
                              type: object
                            weight:
                              description: How much it counts, from 1 to 100.
                              format: int64
                              type: integer
                          type: object
                        type: array
                      requiredDuringSchedulingIgnoredDuringExecution:
                        description: Rules that must all hold.
                        items:
                          description: Some pods, and what counts as near them.
                          properties:
                            labelSelector:
                              description: A test of the pods' labels.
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
                            namespaceSelector:
                              description: Namespaces to look in, by label.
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
                            namespaces:
                              description: Namespaces to look in, by name.
                              items:
                                type: string
                              type: array
                            topologyKey:
                              description: Nodes are near each other when they share this label's value.
                              type: string
                          type: object
                        type: array
                    type: object
                  podAntiAffinity:
                    description: Which pods it should keep away from.
                    nullable: true
                    properties:
                      preferredDuringSchedulingIgnoredDuringExecution:
                        description: Rules that should hold where they can.
                        items:
                          description: A rule about other pods that may be broken.
                          properties:
                            podAffinityTerm:
                              description: The rule.
                              properties:
                                labelSelector:
                                  description: A test of the pods' labels.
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
                                namespaceSelector:
                                  description: Namespaces to look in, by label.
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
                                namespaces:
                                  description: Namespaces to look in, by name.
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  description: Nodes are near each other when they share this label's value.
                                  type: string
                              type: object
                            weight:
                              description: How much it counts, from 1 to 100.
                              format: int64
                              type: integer
                          type: object
                        type: array
                      requiredDuringSchedulingIgnoredDuringExecution:
                        description: Rules that must all hold.
                        items:
                          description: Some pods, and what counts as near them.
                          properties:
                            labelSelector:
                              description: A test of the pods' labels.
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
                            namespaceSelector:
                              description: Namespaces to look in, by label.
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
                            namespaces:
                              description: Namespaces to look in, by name.
                              items:
                                type: string
                              type: array
                            topologyKey:
                              description: Nodes are near each other when they share this label's value.
                              type: string
                          type: object
                        type: array
                    type: object
                type: object
              agentEnvVars:
                description: Extra environment variables for a managed agent.
                items:
                  description: An environment variable.
                  properties:
                    name:
                      description: Its name.
                      type: string
                    value:
                      description: Its value.
                      type: string
                    valueFrom:
                      description: Where to read the value instead.
                      nullable: true
                      properties:
                        configMapKeyRef:
                          description: A key of a ConfigMap.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              type: string
                            name:
                              description: The object's name.
                              type: string
                            optional:
                              description: Lets the pod start without it.
                              nullable: true
                              type: boolean
                          type: object
                        fieldRef:
                          description: A field of the pod.
                          nullable: true
                          properties:
                            apiVersion:
                              description: The version in which the path is written.
                              type: string
                            fieldPath:
                              description: The path, such as `spec.nodeName`.
                              type: string
                          type: object
                        resourceFieldRef:
                          description: A limit or a request of a container.
                          nullable: true
                          properties:
                            containerName:
                              description: Which container.
                              type: string
                            divisor:
                              description: The unit in which to give it.
                              x-kubernetes-int-or-string: true
                            resource:
                              description: Which figure, such as `limits.memory`.
                              type: string
                          type: object
                        secretKeyRef:
                          description: A key of a Secret.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              type: string
                            name:
                              description: The object's name.
                              type: string
                            optional:
                              description: Lets the pod start without it.
                              nullable: true
                              type: boolean
                          type: object
                      type: object
                  type: object
                type: array
              agentNamespace:
                description: The namespace in which a managed agent should run. One that runs elsewhere is reported, and not moved.
                type: string
              agentResources:
                description: The CPU and memory of a managed agent, in place of those that it was installed with.
                nullable: true
                properties:
                  claims:
                    description: The pod's resource claims that it uses.
                    items:
                      description: Refers to something by its name.
                      properties:
                        name:
                          description: The name.
                          type: string
                      type: object
                    type: array
                  limits:
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    description: The most it may use, by resource.
                    type: object
                  requests:
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    description: What is reserved for it, by resource.
                    type: object
                type: object
              agentTolerations:
                description: Extra tolerations for a managed agent's pod.
                items:
                  description: Lets the pod run on nodes with a taint.
                  properties:
                    effect:
                      description: The taint's effect. Empty means any.
                      type: string
                    key:
                      description: The taint's key. Empty means any.
                      type: string
                    operator:
                      description: "`Equal` to compare the value, or `Exists` to take any."
                      type: string
                    tolerationSeconds:
                      description: How long the pod may stay after a `NoExecute` taint appears.
                      format: int64
                      nullable: true
                      type: integer
                    value:
                      description: The taint's value.
                      type: string
                  type: object
                type: array
              clientID:
                description: The ID with which an agent claims this Cluster.
                type: string
              kubeConfigSecret:
                description: "Ignored: the upstream never connects to a cluster."
                type: string
              kubeConfigSecretNamespace:
                description: "Ignored: the upstream never connects to a cluster."
                type: string
              paused:
                description: Holds new versions of all bundles back. What is deployed is still watched and repaired.
                type: boolean
              privateRepoURL:
                description: A registry from which to pull a managed agent's image.
                type: string
              redeployAgentGeneration:
                description: Raise this number to deploy a managed agent again.
                format: int64
                type: integer
              templateValues:
                description: Values that `${ }` templates see as `.ClusterValues`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
          status:
            description: How the cluster and its deployments fare.
            properties:
              agent:
                description: What the agent says about the cluster.
                properties:
                  capabilities:
                    description: What it can do that not every agent can. A version that needs more waits.
                    items:
                      type: string
                    type: array
                  deployed:
                    description: "What the agent has without an order for it: the orphans, or all while the cluster gets no orders."
                    items:
                      description: A deployment as the agent has stored it.
                      properties:
                        deploymentID:
                          description: Its version. Empty once its removal has begun.
                          type: string
                        message:
                          description: How its removal stands, if that is ordered.
                          type: string
                        name:
                          description: Its bundle's name.
                          type: string
                        uid:
                          description: The UID of the BundleDeployment that it came from.
                          type: string
                      type: object
                    type: array
                  frozen:
                    description: The agent has heard that it gets no orders for now.
                    type: boolean
                  keptResources:
                    description: The last ten objects that were left in place although no bundle declares them any more.
                    items:
                      description: An object that was left in place although no bundle declares it any more.
                      properties:
                        apiVersion:
                          description: The object's group and version.
                          type: string
                        bundle:
                          description: The bundle that it came from.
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
                        reason:
                          description: Why it was kept.
                          type: string
                      type: object
                    type: array
                  lastSeen:
                    description: When the agent last called. The upstream notes this in batches, so it can lag a little.
                    type: string
                  namespace:
                    description: The namespace in which the agent keeps its state.
                    type: string
                  nonReadyNodeNames:
                    description: The names of up to three nodes that are not ready.
                    items:
                      type: string
                    type: array
                  nonReadyNodes:
                    description: How many nodes are not ready.
                    format: int64
                    nullable: true
                    type: integer
                  orphanedDeployments:
                    description: Up to ten deployments that the upstream does not know. They are kept and repaired.
                    items:
                      type: string
                    type: array
                  readyNodeNames:
                    description: The names of up to three ready nodes.
                    items:
                      type: string
                    type: array
                  readyNodes:
                    description: How many nodes are ready. Unset until the agent has listed them.
                    format: int64
                    nullable: true
                    type: integer
                  trust:
                    description: Names the set of CAs that the agent has last learnt from the upstream.
                    type: string
                  upgradable:
                    description: Whether the upstream can upgrade it.
                    nullable: true
                    type: boolean
                  upgradeObstacle:
                    description: Why it cannot.
                    type: string
                  version:
                    description: The agent's version.
                    type: string
                type: object
              agentAffinityHash:
                description: A digest of the affinity that a managed agent runs with.
                type: string
              agentConfigChanged:
                description: A managed agent does not run with its newest settings yet. Until it does, the fields that tell of them are unset.
                type: boolean
              agentDeployedGeneration:
                description: The `redeployAgentGeneration` that a managed agent runs with.
                format: int64
                nullable: true
                type: integer
              agentEnvVarsHash:
                description: A digest of the environment that a managed agent runs with.
                type: string
              agentMigrated:
                description: Unused. It marks an upgrade step of Fleet's.
                type: boolean
              agentNamespaceMigrated:
                description: Unused. It marks an upgrade step of Fleet's.
                type: boolean
              agentPrivateRepoURL:
                description: The registry that a managed agent runs with.
                type: string
              agentResourcesHash:
                description: A digest of the resources that a managed agent runs with.
                type: string
              agentTLSMode:
                description: Unused. Fleet sets it when it installs an agent through `kubeConfigSecret`.
                type: string
              agentTolerationsHash:
                description: A digest of the tolerations that a managed agent runs with.
                type: string
              apiServerCAHash:
                description: Unused. Fleet sets it when it installs an agent through `kubeConfigSecret`.
                type: string
              apiServerURL:
                description: Unused. Fleet sets it when it installs an agent through `kubeConfigSecret`.
                type: string
              cattleNamespaceMigrated:
                description: Unused. It marks an upgrade step of Fleet's.
                type: boolean
              conditions:
                description: "`Ready` is true when an agent is online and all deployments are ready. `AgentNamespace` is false on a mismatch."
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
              credential:
                description: The credential with which the agent calls.
                properties:
                  fingerprint:
                    description: The start of its SHA-256.
                    type: string
                  issued:
                    description: When the upstream took it on.
                    type: string
                  rotating:
                    description: A new one is ordered, and the agent has not brought it yet.
                    type: boolean
                type: object
              desiredReadyGitRepos:
                description: How many GitRepos target the cluster.
                format: int64
                type: integer
              display:
                description: Text for tables.
                properties:
                  readyBundles:
                    description: Ready deployments out of all, such as `4/5`.
                    type: string
                  readyNodes:
                    description: Ready nodes out of all.
                    type: string
                  sampleNode:
                    description: The name of one node.
                    type: string
                  state:
                    description: The worst state of any deployment, or `WaitCheckIn`, `Offline`, `Cloned` or `Restored`. Empty when all are ready.
                    type: string
                type: object
              namespace:
                description: The namespace that shows this cluster's BundleDeployments.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              readyGitRepos:
                description: How many of them are ready on it.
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
                description: The cluster's deployments, counted by state.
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

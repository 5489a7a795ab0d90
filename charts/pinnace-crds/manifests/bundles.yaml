# Generated from crds/src by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bundles.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: Bundle
    plural: bundles
    singular: bundle
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: ".status.display.readyClusters"
      name: BundleDeployments-Ready
      type: string
    - jsonPath: ".status.conditions[?(@.type==\"Ready\")].message"
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A set of files to deploy, with the rules for which clusters get them and with what options.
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
            description: What to deploy, and where.
            properties:
              allowEmpty:
                description: Accepts a version without objects, which prunes all the deployment has.
                nullable: true
                type: boolean
              correctDrift:
                description: What the agent does about drift.
                nullable: true
                properties:
                  enabled:
                    description: Repairs drift if true and only reports it if false. Unset, the upstream's default applies.
                    nullable: true
                    type: boolean
                  force:
                    description: Also removes the fields that others added. No object is deleted for it.
                    type: boolean
                  keepFailHistory:
                    description: Has no effect, since no Helm release is written.
                    type: boolean
                type: object
              createNamespace:
                description: Creates the deployment's namespace if it is missing. The default is true.
                nullable: true
                type: boolean
              defaultNamespace:
                description: The namespace for objects that name none.
                type: string
              deleteCRDResources:
                description: Lets CustomResourceDefinitions be deleted, and with them all their resources.
                nullable: true
                type: boolean
              deleteDataResources:
                description: Lets Namespaces, PersistentVolumeClaims and PersistentVolumes be deleted.
                nullable: true
                type: boolean
              deleteNamespace:
                description: With `deleteDataResources`, a removal also deletes the namespace that was created for the bundle.
                nullable: true
                type: boolean
              dependsOn:
                description: Bundles that must be ready on a cluster before this one is deployed there.
                items:
                  description: Names other bundles.
                  properties:
                    acceptedStates:
                      description: The states in which they count as ready. The default is `Ready` alone.
                      items:
                        description: The state of a deployment, from the most severe to the least.
                        enum:
                        - ErrApplied
                        - WaitApplied
                        - Modified
                        - OutOfSync
                        - Pending
                        - NotReady
                        - Offline
                        - Ready
                        type: string
                      type: array
                    name:
                      description: The name of a bundle in the same namespace.
                      type: string
                    selector:
                      description: A test of the bundles' labels.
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
                type: array
              diff:
                description: Differences that do not count as drift.
                properties:
                  comparePatches:
                    description: Each entry names objects, and the parts of them to leave out of the comparison.
                    items:
                      description: Parts of some objects to leave out of the comparison.
                      properties:
                        apiVersion:
                          description: The objects' group and version.
                          type: string
                        jsonPointers:
                          description: Paths to leave out, as JSON pointers.
                          items:
                            type: string
                          type: array
                        kind:
                          description: The objects' kind.
                          type: string
                        name:
                          description: The objects' name.
                          type: string
                        namespace:
                          description: The objects' namespace.
                          type: string
                        operations:
                          description: A JSON Patch to run on both sides before they are compared.
                          items:
                            description: One step of a JSON Patch.
                            properties:
                              op:
                                description: The verb, usually `remove`.
                                type: string
                              path:
                                description: Where it acts, as a JSON pointer.
                                type: string
                              value:
                                description: The value, for the verbs that take one.
                                type: string
                            type: object
                          type: array
                      type: object
                    type: array
                type: object
              downstreamResources:
                description: "Not supported: nothing is copied to the cluster."
                items:
                  description: A Secret or ConfigMap that Fleet would copy to the cluster.
                  properties:
                    kind:
                      description: "`Secret` or `ConfigMap`."
                      type: string
                    name:
                      description: The object's name.
                      type: string
                  type: object
                type: array
              exports:
                description: Values that other bundles on the cluster may import.
                items:
                  description: A value that other bundles on the cluster may import.
                  properties:
                    from:
                      description: Where it is read.
                      properties:
                        apiVersion:
                          description: The object's group and version, where its kind and name fit several.
                          type: string
                        export:
                          description: The name of that one's export.
                          type: string
                        import:
                          description: One of the bundle's imports, in place of an object.
                          type: string
                        installation:
                          description: "In a `fleet.yaml` only: one of its installations, in place of an object."
                          type: string
                        jsonPath:
                          description: The field, such as `.spec.clusterIP`. A Secret's data is decoded.
                          type: string
                        kind:
                          description: The object's kind.
                          type: string
                        name:
                          description: The object's name, which may have a `*`. It can be left out if the bundle has one of that kind.
                          type: string
                        namespace:
                          description: The object's namespace, where its kind and name fit several.
                          type: string
                      type: object
                    name:
                      description: The name that they ask for.
                      type: string
                    schema:
                      description: A JSON Schema that it must meet.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    within:
                      description: "Filled in when a directory is read: the parent outside of which it is not seen."
                      type: string
                  type: object
                type: array
              forceSyncGeneration:
                description: Raise this number to apply the bundle again although nothing else has changed.
                format: int64
                type: integer
              helm:
                description: Options for a Helm chart.
                properties:
                  atomic:
                    description: Returns to the last good version when a new one fails.
                    nullable: true
                    type: boolean
                  chart:
                    description: A path in the bundle, a name in `repo`, or a URL.
                    type: string
                  disableDNS:
                    description: Stops templates from looking up host names.
                    nullable: true
                    type: boolean
                  disableDependencyUpdate:
                    description: Does not fetch the dependencies that the chart lacks.
                    nullable: true
                    type: boolean
                  disablePreProcess:
                    description: Leaves `${ }` in the values as it is.
                    nullable: true
                    type: boolean
                  force:
                    description: A new version also removes the fields that others added. No object is deleted for it.
                    nullable: true
                    type: boolean
                  maxHistory:
                    description: Has no effect, since no Helm release is written.
                    format: int64
                    type: integer
                  releaseName:
                    description: The release name that templates see. The default is the bundle's name.
                    type: string
                  repo:
                    description: The URL of a chart repository or an OCI registry.
                    type: string
                  skipSchemaValidation:
                    description: Does not check the values against the chart's schema.
                    nullable: true
                    type: boolean
                  takeOwnership:
                    description: Lets a version adopt objects that already exist. It applies to raw manifests too.
                    nullable: true
                    type: boolean
                  templateValues:
                    additionalProperties:
                      type: string
                    description: "`${ }` templates whose output, read as YAML, replaces the top-level value of that key."
                    type: object
                  timeoutSeconds:
                    description: How long to wait for hooks and readiness. With `atomic` the default is 300.
                    format: int64
                    type: integer
                  values:
                    description: Values for the chart.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  valuesFiles:
                    description: Files that hold further values. They are folded into `values` when a directory is read.
                    items:
                      type: string
                    type: array
                  valuesFrom:
                    description: ConfigMaps and Secrets on the cluster that hold further values.
                    items:
                      description: A place on the cluster that holds Helm values.
                      properties:
                        configMapKeyRef:
                          description: A key of a ConfigMap.
                          nullable: true
                          properties:
                            key:
                              description: The key. The default is `values.yaml`.
                              type: string
                            name:
                              description: The object's name.
                              type: string
                            namespace:
                              description: The object's namespace. The default is the deployment's.
                              type: string
                          type: object
                        secretKeyRef:
                          description: A key of a Secret.
                          nullable: true
                          properties:
                            key:
                              description: The key. The default is `values.yaml`.
                              type: string
                            name:
                              description: The object's name.
                              type: string
                            namespace:
                              description: The object's namespace. The default is the deployment's.
                              type: string
                          type: object
                      type: object
                    type: array
                  version:
                    description: The chart's version, or a range of versions.
                    type: string
                  waitForJobs:
                    description: Waits for Jobs to finish, within `timeoutSeconds`.
                    nullable: true
                    type: boolean
                type: object
              ignore:
                description: What readiness leaves out.
                properties:
                  conditions:
                    description: A status condition is ignored when it has all the fields of one entry.
                    items:
                      additionalProperties:
                        type: string
                      type: object
                    type: array
                type: object
              imports:
                description: Values that the bundle takes from other bundles on the cluster, or from the Cluster.
                items:
                  description: A value that the bundle takes in.
                  properties:
                    default:
                      description: For a cluster that has no such bundle, export or template value.
                      x-kubernetes-preserve-unknown-fields: true
                    from:
                      description: Where it comes from.
                      nullable: true
                      properties:
                        bundle:
                          description: The name of a bundle in the same namespace.
                          type: string
                        export:
                          description: The name of that one's export.
                          type: string
                        import:
                          description: "In a binding: an import of the parent."
                          type: string
                        installation:
                          description: "In a `fleet.yaml` only: one of its installations, in place of a bundle."
                          type: string
                        templateValue:
                          description: A path in the Cluster's `templateValues`.
                          type: string
                        value:
                          description: The value itself.
                          x-kubernetes-preserve-unknown-fields: true
                        within:
                          description: "Filled in when a directory is read: the parent among whose installations the bundle is."
                          type: string
                      type: object
                    name:
                      description: Its name in this bundle.
                      type: string
                    schema:
                      description: A JSON Schema that it must meet.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    to:
                      description: A path in the Helm values, a map with an object's `kind`, `name` and `field`, or a list of such.
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                type: array
              keepResources:
                description: Leaves all objects in place when the bundle is removed from a cluster.
                nullable: true
                type: boolean
              kustomize:
                description: Options for Kustomize.
                properties:
                  dir:
                    description: The folder in the bundle that holds `kustomization.yaml`.
                    type: string
                type: object
              namespace:
                description: The namespace for all objects, whatever they name. A cluster-scoped object is then an error.
                type: string
              namespaceAnnotations:
                additionalProperties:
                  type: string
                description: Annotations to set on the deployment's namespace.
                type: object
              namespaceLabels:
                additionalProperties:
                  type: string
                description: Labels to set on the deployment's namespace.
                type: object
              paused:
                description: Holds new versions back. The deployed one is still watched and repaired.
                type: boolean
              resources:
                description: The bundle's files.
                items:
                  description: One file of a bundle.
                  properties:
                    content:
                      description: The file's content.
                      type: string
                    encoding:
                      description: Empty for plain text, or else `base64` or `base64+gz`.
                      type: string
                    name:
                      description: The file's path in the bundle.
                      type: string
                  type: object
                type: array
              rolloutStrategy:
                description: How a new version spreads over the clusters.
                nullable: true
                properties:
                  autoPartitionSize:
                    description: The size of each partition, when none are listed. The default is 25%.
                    x-kubernetes-int-or-string: true
                  autoPartitionThreshold:
                    description: With fewer clusters than this, they all form one partition. The default is 200.
                    format: int64
                    nullable: true
                    type: integer
                  autoRollback:
                    description: Returns to the last good version when the rollout fails for longer than `progressDeadline`.
                    type: boolean
                  maxNew:
                    description: How many clusters may get their first version in one second.
                    format: int64
                    nullable: true
                    type: integer
                  maxUnavailable:
                    description: How many clusters may be unavailable at once, as a count or a percentage. Without it, a version goes out in growing waves that failures halt. 100% holds nothing back.
                    x-kubernetes-int-or-string: true
                  maxUnavailablePartitions:
                    description: How many partitions may be unavailable before the rollout stops. The default is 0.
                    x-kubernetes-int-or-string: true
                  partitions:
                    description: The partitions, in the order in which they get a new version. A cluster that is in none gets nothing.
                    items:
                      description: Clusters that get a new version together.
                      properties:
                        clusterGroup:
                          description: A ClusterGroup that the cluster is in.
                          type: string
                        clusterGroupSelector:
                          description: A test of the labels of a ClusterGroup that the cluster is in.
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
                        clusterName:
                          description: The Cluster's name or its display name.
                          type: string
                        clusterSelector:
                          description: A test of the Cluster's labels.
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
                        maxUnavailable:
                          description: How many of its clusters may be unavailable at once, as a count or a percentage.
                          x-kubernetes-int-or-string: true
                        name:
                          description: A name for this entry, for people to read.
                          type: string
                      type: object
                    type: array
                  progressDeadline:
                    description: How long a failing rollout gets to make progress, before it counts as stalled. The default is `15m`.
                    type: string
                  soakTime:
                    description: How long a partition must stay ready before the next one starts, such as `30m`.
                    type: string
                type: object
              serviceAccount:
                description: A ServiceAccount in the agent's namespace whose rights limit the deployment.
                type: string
              targetCustomizationMode:
                description: Whether a cluster gets the first customization that matches it, or all of them in order.
                enum:
                - FirstMatch
                - AllMatches
                type: string
              targetRestrictions:
                description: If there are any, a cluster must also match one of these. With N of them, only the last N targets select clusters, and the earlier ones only change their options.
                items:
                  description: Picks clusters. All criteria that are set must hold, and an entry without any matches nothing.
                  properties:
                    clusterGroup:
                      description: A ClusterGroup that the cluster is in.
                      type: string
                    clusterGroupSelector:
                      description: A test of the labels of a ClusterGroup that the cluster is in.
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
                    clusterName:
                      description: The Cluster's name or its display name.
                      type: string
                    clusterSelector:
                      description: A test of the Cluster's labels.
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
                    name:
                      description: A name for this entry, for people to read.
                      type: string
                  type: object
                type: array
              targets:
                description: A cluster gets the bundle with the options of the first entry that matches it.
                items:
                  description: Some clusters, and the options in which they differ from the bundle.
                  properties:
                    allowEmpty:
                      description: Accepts a version without objects, which prunes all the deployment has.
                      nullable: true
                      type: boolean
                    clusterGroup:
                      description: A ClusterGroup that the cluster is in.
                      type: string
                    clusterGroupSelector:
                      description: A test of the labels of a ClusterGroup that the cluster is in.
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
                    clusterName:
                      description: The Cluster's name or its display name.
                      type: string
                    clusterSelector:
                      description: A test of the Cluster's labels.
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
                    correctDrift:
                      description: What the agent does about drift.
                      nullable: true
                      properties:
                        enabled:
                          description: Repairs drift if true and only reports it if false. Unset, the upstream's default applies.
                          nullable: true
                          type: boolean
                        force:
                          description: Also removes the fields that others added. No object is deleted for it.
                          type: boolean
                        keepFailHistory:
                          description: Has no effect, since no Helm release is written.
                          type: boolean
                      type: object
                    createNamespace:
                      description: Creates the deployment's namespace if it is missing. The default is true.
                      nullable: true
                      type: boolean
                    defaultNamespace:
                      description: The namespace for objects that name none.
                      type: string
                    deleteCRDResources:
                      description: Lets CustomResourceDefinitions be deleted, and with them all their resources.
                      nullable: true
                      type: boolean
                    deleteDataResources:
                      description: Lets Namespaces, PersistentVolumeClaims and PersistentVolumes be deleted.
                      nullable: true
                      type: boolean
                    deleteNamespace:
                      description: With `deleteDataResources`, a removal also deletes the namespace that was created for the bundle.
                      nullable: true
                      type: boolean
                    diff:
                      description: Differences that do not count as drift.
                      properties:
                        comparePatches:
                          description: Each entry names objects, and the parts of them to leave out of the comparison.
                          items:
                            description: Parts of some objects to leave out of the comparison.
                            properties:
                              apiVersion:
                                description: The objects' group and version.
                                type: string
                              jsonPointers:
                                description: Paths to leave out, as JSON pointers.
                                items:
                                  type: string
                                type: array
                              kind:
                                description: The objects' kind.
                                type: string
                              name:
                                description: The objects' name.
                                type: string
                              namespace:
                                description: The objects' namespace.
                                type: string
                              operations:
                                description: A JSON Patch to run on both sides before they are compared.
                                items:
                                  description: One step of a JSON Patch.
                                  properties:
                                    op:
                                      description: The verb, usually `remove`.
                                      type: string
                                    path:
                                      description: Where it acts, as a JSON pointer.
                                      type: string
                                    value:
                                      description: The value, for the verbs that take one.
                                      type: string
                                  type: object
                                type: array
                            type: object
                          type: array
                      type: object
                    doNotDeploy:
                      description: Keeps the bundle off the clusters that match.
                      type: boolean
                    downstreamResources:
                      description: "Not supported: nothing is copied to the cluster."
                      items:
                        description: A Secret or ConfigMap that Fleet would copy to the cluster.
                        properties:
                          kind:
                            description: "`Secret` or `ConfigMap`."
                            type: string
                          name:
                            description: The object's name.
                            type: string
                        type: object
                      type: array
                    exports:
                      description: Values that other bundles on the cluster may import.
                      items:
                        description: A value that other bundles on the cluster may import.
                        properties:
                          from:
                            description: Where it is read.
                            properties:
                              apiVersion:
                                description: The object's group and version, where its kind and name fit several.
                                type: string
                              export:
                                description: The name of that one's export.
                                type: string
                              import:
                                description: One of the bundle's imports, in place of an object.
                                type: string
                              installation:
                                description: "In a `fleet.yaml` only: one of its installations, in place of an object."
                                type: string
                              jsonPath:
                                description: The field, such as `.spec.clusterIP`. A Secret's data is decoded.
                                type: string
                              kind:
                                description: The object's kind.
                                type: string
                              name:
                                description: The object's name, which may have a `*`. It can be left out if the bundle has one of that kind.
                                type: string
                              namespace:
                                description: The object's namespace, where its kind and name fit several.
                                type: string
                            type: object
                          name:
                            description: The name that they ask for.
                            type: string
                          schema:
                            description: A JSON Schema that it must meet.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          within:
                            description: "Filled in when a directory is read: the parent outside of which it is not seen."
                            type: string
                        type: object
                      type: array
                    forceSyncGeneration:
                      description: Raise this number to apply the bundle again although nothing else has changed.
                      format: int64
                      type: integer
                    helm:
                      description: Options for a Helm chart.
                      properties:
                        atomic:
                          description: Returns to the last good version when a new one fails.
                          nullable: true
                          type: boolean
                        chart:
                          description: A path in the bundle, a name in `repo`, or a URL.
                          type: string
                        disableDNS:
                          description: Stops templates from looking up host names.
                          nullable: true
                          type: boolean
                        disableDependencyUpdate:
                          description: Does not fetch the dependencies that the chart lacks.
                          nullable: true
                          type: boolean
                        disablePreProcess:
                          description: Leaves `${ }` in the values as it is.
                          nullable: true
                          type: boolean
                        force:
                          description: A new version also removes the fields that others added. No object is deleted for it.
                          nullable: true
                          type: boolean
                        maxHistory:
                          description: Has no effect, since no Helm release is written.
                          format: int64
                          type: integer
                        releaseName:
                          description: The release name that templates see. The default is the bundle's name.
                          type: string
                        repo:
                          description: The URL of a chart repository or an OCI registry.
                          type: string
                        skipSchemaValidation:
                          description: Does not check the values against the chart's schema.
                          nullable: true
                          type: boolean
                        takeOwnership:
                          description: Lets a version adopt objects that already exist. It applies to raw manifests too.
                          nullable: true
                          type: boolean
                        templateValues:
                          additionalProperties:
                            type: string
                          description: "`${ }` templates whose output, read as YAML, replaces the top-level value of that key."
                          type: object
                        timeoutSeconds:
                          description: How long to wait for hooks and readiness. With `atomic` the default is 300.
                          format: int64
                          type: integer
                        values:
                          description: Values for the chart.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        valuesFiles:
                          description: Files that hold further values. They are folded into `values` when a directory is read.
                          items:
                            type: string
                          type: array
                        valuesFrom:
                          description: ConfigMaps and Secrets on the cluster that hold further values.
                          items:
                            description: A place on the cluster that holds Helm values.
                            properties:
                              configMapKeyRef:
                                description: A key of a ConfigMap.
                                nullable: true
                                properties:
                                  key:
                                    description: The key. The default is `values.yaml`.
                                    type: string
                                  name:
                                    description: The object's name.
                                    type: string
                                  namespace:
                                    description: The object's namespace. The default is the deployment's.
                                    type: string
                                type: object
                              secretKeyRef:
                                description: A key of a Secret.
                                nullable: true
                                properties:
                                  key:
                                    description: The key. The default is `values.yaml`.
                                    type: string
                                  name:
                                    description: The object's name.
                                    type: string
                                  namespace:
                                    description: The object's namespace. The default is the deployment's.
                                    type: string
                                type: object
                            type: object
                          type: array
                        version:
                          description: The chart's version, or a range of versions.
                          type: string
                        waitForJobs:
                          description: Waits for Jobs to finish, within `timeoutSeconds`.
                          nullable: true
                          type: boolean
                      type: object
                    ignore:
                      description: What readiness leaves out.
                      properties:
                        conditions:
                          description: A status condition is ignored when it has all the fields of one entry.
                          items:
                            additionalProperties:
                              type: string
                            type: object
                          type: array
                      type: object
                    imports:
                      description: Values that the bundle takes from other bundles on the cluster, or from the Cluster.
                      items:
                        description: A value that the bundle takes in.
                        properties:
                          default:
                            description: For a cluster that has no such bundle, export or template value.
                            x-kubernetes-preserve-unknown-fields: true
                          from:
                            description: Where it comes from.
                            nullable: true
                            properties:
                              bundle:
                                description: The name of a bundle in the same namespace.
                                type: string
                              export:
                                description: The name of that one's export.
                                type: string
                              import:
                                description: "In a binding: an import of the parent."
                                type: string
                              installation:
                                description: "In a `fleet.yaml` only: one of its installations, in place of a bundle."
                                type: string
                              templateValue:
                                description: A path in the Cluster's `templateValues`.
                                type: string
                              value:
                                description: The value itself.
                                x-kubernetes-preserve-unknown-fields: true
                              within:
                                description: "Filled in when a directory is read: the parent among whose installations the bundle is."
                                type: string
                            type: object
                          name:
                            description: Its name in this bundle.
                            type: string
                          schema:
                            description: A JSON Schema that it must meet.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          to:
                            description: A path in the Helm values, a map with an object's `kind`, `name` and `field`, or a list of such.
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      type: array
                    keepResources:
                      description: Leaves all objects in place when the bundle is removed from a cluster.
                      nullable: true
                      type: boolean
                    kustomize:
                      description: Options for Kustomize.
                      properties:
                        dir:
                          description: The folder in the bundle that holds `kustomization.yaml`.
                          type: string
                      type: object
                    name:
                      description: A name for this entry, for people to read.
                      type: string
                    namespace:
                      description: The namespace for all objects, whatever they name. A cluster-scoped object is then an error.
                      type: string
                    namespaceAnnotations:
                      additionalProperties:
                        type: string
                      description: Annotations to set on the deployment's namespace.
                      type: object
                    namespaceLabels:
                      additionalProperties:
                        type: string
                      description: Labels to set on the deployment's namespace.
                      type: object
                    serviceAccount:
                      description: A ServiceAccount in the agent's namespace whose rights limit the deployment.
                      type: string
                    yaml:
                      description: Options for raw manifests.
                      properties:
                        overlays:
                          description: Folders under `overlays/` whose files replace or patch the bundle's, in this order.
                          items:
                            type: string
                          type: array
                      type: object
                  type: object
                type: array
              yaml:
                description: Options for raw manifests.
                properties:
                  overlays:
                    description: Folders under `overlays/` whose files replace or patch the bundle's, in this order.
                    items:
                      type: string
                    type: array
                type: object
            type: object
          status:
            description: How the bundle fares on its clusters.
            properties:
              conditions:
                description: "`Ready` is true when there is at least one target, and this generation is ready on all."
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
                  readyClusters:
                    description: Ready clusters out of all targeted, such as `4/5`.
                    type: string
                  state:
                    description: The worst state of any deployment. Empty when all are ready.
                    type: string
                type: object
              maxNew:
                description: The limit on first deployments in one second.
                format: int64
                type: integer
              maxUnavailable:
                description: The rollout's limit on unavailable clusters, as a count.
                format: int64
                nullable: true
                type: integer
              maxUnavailablePartitions:
                description: The rollout's limit on unavailable partitions, as a count.
                format: int64
                nullable: true
                type: integer
              newlyCreated:
                description: Unused. Fleet counts here what its last pass has created.
                format: int64
                type: integer
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              partitions:
                description: Where the rollout stands in each partition. Of many, the hundred from the first that is not ready.
                items:
                  description: One partition of a rollout.
                  properties:
                    count:
                      description: How many clusters it has.
                      format: int64
                      type: integer
                    maxUnavailable:
                      description: How many of them may be unavailable.
                      format: int64
                      type: integer
                    name:
                      description: The partition's name.
                      type: string
                    skipped:
                      description: How many of them are passed over, since they are offline.
                      format: int64
                      type: integer
                    summary:
                      description: Its deployments, counted by state.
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
                    unavailable:
                      description: How many of them are unavailable or lack the newest version, the skipped ones aside.
                      format: int64
                      type: integer
                  type: object
                type: array
              resourceKey:
                description: The objects that the bundle renders to. Left empty, to keep status small.
                items:
                  description: Names one object in a cluster.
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
                  type: object
                type: array
              rollout:
                description: Where the rollout stands as a whole, and what holds it.
                properties:
                  emptiedPartitions:
                    description: The listed partitions that an edit has left without clusters. They hold the rollout.
                    items:
                      type: string
                    type: array
                  failingSince:
                    description: Since when failing clusters have kept it from making progress.
                    type: string
                  message:
                    description: What it waits for, and what can be done.
                    type: string
                  phase:
                    description: One word for it.
                    enum:
                    - Progressing
                    - Soaking
                    - Stalled
                    - Paused
                    - Complete
                    - RolledBack
                    - null
                    nullable: true
                    type: string
                  rollbackReason:
                    description: Why it was rolled back.
                    type: string
                  rolledBackTo:
                    description: The version that clusters have in place of the newest, until the source changes.
                    format: int64
                    type: integer
                  skipped:
                    description: How many are passed over, since they are offline.
                    format: int64
                    type: integer
                  soakedPartitions:
                    description: How many partitions have had their `soakTime`.
                    format: int64
                    type: integer
                  soakingSince:
                    description: Since when the next one has been ready.
                    type: string
                  unpartitioned:
                    description: How many clusters are in no partition, and so get nothing.
                    format: int64
                    type: integer
                  unpartitionedClusters:
                    description: Up to ten of those.
                    items:
                      type: string
                    type: array
                  updated:
                    description: How many clusters have been told to have the version.
                    format: int64
                    type: integer
                  values:
                    description: Where changes stand that are no new version, such as those of Clusters' `templateValues`.
                    properties:
                      batch:
                        description: Counts the batches that have ended. The changes of one batch are judged together.
                        format: int64
                        type: integer
                      failing:
                        description: How many of those have reported a failure, or objects that are not ready.
                        format: int64
                        type: integer
                      notReady:
                        description: How many have got theirs, and are not ready.
                        format: int64
                        type: integer
                      undone:
                        description: On how many `pinnace rollback` has taken them back.
                        format: int64
                        type: integer
                      waiting:
                        description: How many clusters wait for theirs.
                        format: int64
                        type: integer
                    type: object
                  waiting:
                    description: How many wait for their turn.
                    format: int64
                    type: integer
                type: object
              summary:
                description: The bundle's deployments, counted by state.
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
              unavailable:
                description: How many deployments are not applied or not ready.
                format: int64
                nullable: true
                type: integer
              unavailablePartitions:
                description: How many partitions are over their limit.
                format: int64
                nullable: true
                type: integer
              versions:
                description: The versions that are kept, the newest last.
                items:
                  description: A version that a bundle can be rolled back to.
                  properties:
                    commit:
                      description: The commit that brought it.
                      type: string
                    content:
                      description: The digest of its files.
                      nullable: true
                      type: string
                    created:
                      description: When that was.
                      type: string
                    definition:
                      description: The digest of its options and customizations.
                      nullable: true
                      type: string
                    number:
                      description: The Bundle's generation at which it appeared.
                      format: int64
                      type: integer
                    outcome:
                      description: How its rollout ended, if it has.
                      enum:
                      - Good
                      - Superseded
                      - RolledBack
                      - null
                      nullable: true
                      type: string
                  type: object
                type: array
              waitingPrunes:
                description: On how many of those it is the pruning.
                format: int64
                type: integer
              waitingRemovals:
                description: On how many clusters its removal, or the pruning of most of its objects, waits for `pinnace approve`.
                format: int64
                type: integer
              warnings:
                description: What agents skipped or changed in order to apply the bundle, from the first cluster that has any.
                items:
                  type: string
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}

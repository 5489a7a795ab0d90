# Generated from crds/src by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bundledeployments.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: BundleDeployment
    plural: bundledeployments
    singular: bundledeployment
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: ".status.display.deployed"
      name: Deployed
      type: string
    - jsonPath: ".status.display.monitored"
      name: Monitored
      type: string
    - jsonPath: ".status.conditions[?(@.type==\"Ready\")].message"
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One bundle on one cluster. The upstream makes these, and they are read-only.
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
            description: The version that the cluster should have, and the one next in line.
            properties:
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
              dependsOn:
                description: Bundles that must be ready on the cluster first.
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
              deploymentID:
                description: "The version that the cluster should have: the digests of its content and its options."
                type: string
              options:
                description: That version's options.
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
              paused:
                description: The bundle or the cluster is paused.
                type: boolean
              stagedDeploymentID:
                description: The bundle's newest version for this cluster.
                type: string
              stagedOptions:
                description: The newest version's options.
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
            type: object
          status:
            description: What the agent found on the cluster.
            properties:
              addedFields:
                description: Up to ten objects with fields that others added, which is not drift.
                items:
                  description: Fields of an object that the bundle does not declare.
                  properties:
                    apiVersion:
                      description: The object's group and version.
                      type: string
                    fields:
                      description: Up to ten of their paths.
                      items:
                        type: string
                      type: array
                    kind:
                      description: The object's kind.
                      type: string
                    manager:
                      description: The field manager that added them.
                      type: string
                    name:
                      description: The object's name.
                      type: string
                    namespace:
                      description: The object's namespace, if its kind has them.
                      type: string
                  type: object
                type: array
              appliedDeploymentID:
                description: The last version that was applied in full.
                type: string
              conditions:
                description: "`Deployed`, `Monitored` and `Ready`."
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
                  deployed:
                    description: "`True` once the live version is applied."
                    type: string
                  monitored:
                    description: "`True` once the agent has reported on the objects."
                    type: string
                  state:
                    description: The deployment's state.
                    type: string
                type: object
              error:
                description: Why the live version could not be applied or removed.
                type: string
              exports:
                description: The exports, as they were when the deployment was last ready.
                items:
                  description: An export, as it was last read.
                  properties:
                    message:
                      description: Why it has no value here.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    secret:
                      description: It is from a Secret, so it never leaves the cluster.
                      type: boolean
                    value:
                      description: Its value, unless that is secret or long.
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                type: array
              handedOver:
                description: Its removal waits, but other bundles have taken over all of its objects, so it needs no approval.
                type: boolean
              heldResources:
                description: Up to ten objects whose repair the annotation `pinnace/hold` suspends.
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
              incompleteState:
                description: Some list here was cut short.
                type: boolean
              keptResources:
                description: Up to ten objects that the bundle dropped and the agent did not delete.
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
              modifiedStatus:
                description: Up to ten objects that differ from the bundle.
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
              nonModified:
                description: No object differs from the bundle.
                nullable: true
                type: boolean
              nonReadyStatus:
                description: Up to ten objects that are not ready.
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
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              observing:
                description: The agent only says what it would do.
                type: boolean
              pending:
                description: It waits for the bundles in `dependsOn`, and has not started on the live version.
                type: boolean
              ready:
                description: The live version is applied, and no object is failing or still on its way.
                nullable: true
                type: boolean
              release:
                description: The deployment's namespace and name on the cluster.
                type: string
              removed:
                description: The agent has carried out the order to remove the deployment.
                type: boolean
              resourceCounts:
                description: The deployment's objects, counted by state.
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
              resources:
                description: All objects of the deployment. Left empty, to keep status small.
                items:
                  description: An object of a deployment.
                  properties:
                    apiVersion:
                      description: The object's group and version.
                      type: string
                    createdAt:
                      description: When it was made.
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
              syncGeneration:
                description: The `forceSyncGeneration` that was applied.
                format: int64
                nullable: true
                type: integer
              waiting:
                description: What the agent is waiting for.
                type: string
              waitingPrunes:
                description: How many objects the live version has dropped, if they are pruned only after `pinnace approve`.
                format: int64
                type: integer
              warnings:
                description: Up to ten things that the agent skipped or changed in order to apply the bundle.
                items:
                  type: string
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}

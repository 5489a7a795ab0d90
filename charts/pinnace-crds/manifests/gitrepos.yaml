# Generated from crds/src by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gitrepos.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    categories:
    - fleet
    kind: GitRepo
    plural: gitrepos
    singular: gitrepo
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: ".spec.repo"
      name: Repo
      type: string
    - jsonPath: ".status.commit"
      name: Commit
      type: string
    - jsonPath: ".status.display.readyBundleDeployments"
      name: BundleDeployments-Ready
      type: string
    - jsonPath: ".status.conditions[?(@.type==\"Ready\")].message"
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A git repository whose folders become Bundles.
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
            description: What to fetch, and where its bundles go.
            properties:
              branch:
                description: The branch to follow. The default is `master`, or else the repository's own default.
                type: string
              bundles:
                description: The bundles, one by one. They take the place of `paths`.
                items:
                  description: One bundle of a repository.
                  properties:
                    base:
                      description: Its folder.
                      type: string
                    options:
                      description: The file that stands in for `fleet.yaml`, as a path from that folder.
                      type: string
                  type: object
                type: array
              caBundle:
                description: The CAs that sign the git server's certificate, as PEM in base64.
                type: string
              clientSecretName:
                description: A Secret with the user and password, or the SSH key, for the repository.
                type: string
              correctDrift:
                description: What agents do about drift in these bundles.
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
              deleteNamespace:
                description: Sets `deleteNamespace` on the bundles.
                type: boolean
              disablePolling:
                description: Looks for a new commit only when a webhook calls.
                type: boolean
              forceSyncGeneration:
                description: Raise this number to fetch and apply again although nothing has changed.
                format: int64
                type: integer
              helmRepoURLRegex:
                description: Chart credentials are sent only to URLs that match this regular expression.
                type: string
              helmSecretName:
                description: A Secret with the credentials for chart repositories.
                type: string
              helmSecretNameForPaths:
                description: A Secret with chart credentials for each path, which goes before `helmSecretName`.
                type: string
              imageScanCommit:
                description: How those commits look.
                properties:
                  authorEmail:
                    description: The author's email address.
                    type: string
                  authorName:
                    description: The author's name.
                    type: string
                  messageTemplate:
                    description: A Go template for the message. It sees the lists `.Images` and `.Files`.
                    type: string
                type: object
              imageScanInterval:
                description: The least time between two commits with the results of image scans. The default is `15m`.
                type: string
              insecureSkipTLSVerify:
                description: Does not check the git server's certificate.
                type: boolean
              keepResources:
                description: Leaves objects in place when a bundle is removed.
                type: boolean
              ociRegistrySecret:
                description: "Accepted and unused: the upstream stores the bundles itself."
                type: string
              paths:
                description: The folders to look for bundles in, as globs. The default is the whole repository.
                items:
                  type: string
                type: array
              paused:
                description: Holds new versions of the bundles back.
                type: boolean
              pollingInterval:
                description: How often to look for a new commit, such as `15s`.
                type: string
              repo:
                description: The repository's URL.
                type: string
              revision:
                description: A commit or a tag to stay on, in place of a branch.
                type: string
              serviceAccount:
                description: A ServiceAccount on each cluster whose rights limit the bundles.
                type: string
              targetNamespace:
                description: The namespace for all objects, whatever the bundles say.
                type: string
              targets:
                description: The clusters that get the bundles. The default is the ClusterGroup `default`.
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
              webhookSecret:
                description: A Secret that verifies webhooks, with the key `github`, `gitlab` or `gitea`.
                type: string
            type: object
          status:
            description: What was fetched, and how its bundles fare.
            properties:
              bundlesRevision:
                description: The `resourceVersion` at which the bundles last changed.
                format: int64
                type: integer
              commit:
                description: The commit that the bundles come from.
                type: string
              conditions:
                description: "`Ready`, and the steps that lead to it: `Accepted`, `GitPolling`, `Stalled` and `Deployed`. `ImageSynced` is about image scans."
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
              desiredReadyClusters:
                description: How many clusters are targeted.
                format: int64
                nullable: true
                type: integer
              display:
                description: Text for tables.
                properties:
                  error:
                    description: Whether that state is a failure.
                    type: boolean
                  message:
                    description: The reason for that state.
                    type: string
                  readyBundleDeployments:
                    description: Ready deployments out of all, such as `4/5`.
                    type: string
                  state:
                    description: The worst state of the fetch or of any deployment.
                    type: string
                type: object
              following:
                description: The repository, and after `#` the branch or revision.
                type: string
              gitJobStatus:
                description: "How the last reading went: `Current`, `InProgress` or `Failed`."
                type: string
              lastSyncedImageScanTime:
                description: When a commit with the results of image scans was last pushed.
                type: string
              lastSyncedTime:
                description: When that commit was last read whole.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              pollingCommit:
                description: The commit that the branch or revision was last seen at.
                type: string
              readyClusters:
                description: How many of them have all the bundles ready.
                format: int64
                nullable: true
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
              resourceErrors:
                description: Left empty, since nothing lists those objects.
                items:
                  type: string
                type: array
              resources:
                description: The objects of the bundles. Left empty, to keep status small.
                items:
                  description: One object, over all the clusters that get it.
                  properties:
                    apiVersion:
                      description: The object's group and version.
                      type: string
                    error:
                      description: It is failing.
                      type: boolean
                    id:
                      description: Its namespace and name, joined by a slash.
                      type: string
                    incompleteState:
                      description: Some cluster's report on it was cut short.
                      type: boolean
                    kind:
                      description: The object's kind.
                      type: string
                    message:
                      description: The reason for that state.
                      type: string
                    name:
                      description: The object's name.
                      type: string
                    namespace:
                      description: The object's namespace, if its kind has them.
                      type: string
                    perClusterState:
                      description: The clusters on which it is not ready.
                      items:
                        description: One object on one cluster.
                        properties:
                          clusterId:
                            description: The cluster's namespace and name.
                            type: string
                          error:
                            description: It is failing.
                            type: boolean
                          message:
                            description: The reason for that state.
                            type: string
                          patch:
                            description: A merge patch from the live object to the declared one.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          state:
                            description: Its state, as one word.
                            type: string
                          transitioning:
                            description: It is still on its way.
                            type: boolean
                        type: object
                      type: array
                    state:
                      description: Its state, as one word.
                      type: string
                    transitioning:
                      description: It is still on its way.
                      type: boolean
                    type:
                      description: Its group and kind, in lowercase.
                      type: string
                  type: object
                type: array
              summary:
                description: The bundles' deployments, counted by state.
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
              syncedInputs:
                description: A digest of the commit and the settings that were last read whole.
                type: string
              warnings:
                description: Up to ten things that were skipped or withheld in reading the commit.
                items:
                  type: string
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}

# All that an upstream does in its management cluster. It is bound to nobody here.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pinnace-mirror
rules:
  - apiGroups: [fleet.cattle.io]
    resources:
      - bundlenamespacemappings
      - bundles
      - clustergroups
      - clusterregistrationtokens
      - clusters
      - gitreporestrictions
      - gitrepos
      - imagescans
    verbs: [get, list, watch, patch]
  - apiGroups: [fleet.cattle.io]
    resources:
      - bundles/status
      - clustergroups/status
      - clusterregistrationtokens/status
      - clusters/status
      - gitrepos/status
      - imagescans/status
    verbs: [update]
  # What enrolment makes, and the tokens that expire.
  - apiGroups: [fleet.cattle.io]
    resources: [clustergroups, clusters]
    verbs: [create]
  - apiGroups: [fleet.cattle.io]
    resources: [clusterregistrationtokens]
    verbs: [delete]
  # It reads the Secrets that those objects name, and writes the tokens'.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # To tell a deletion from the loss of a CRD.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  # To find Fleet's controller.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [fleet-controller, gitjob]
    verbs: [list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]

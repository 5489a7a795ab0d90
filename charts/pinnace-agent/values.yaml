# A token's values file sets these four. `pinnace token create NAME` prints one.
apiServerURL: ""
apiServerCA: ""
token: ""
clusterNamespace: ""

# In their place: a Secret in this namespace that holds that file under the key `values`.
existingSecret: ""

# Who the cluster is. The default is the UID of the namespace kube-system.
clientID: ""
# Labels for the Cluster, if enrolment creates it. Quote numbers here and above, since YAML reads 0012 as 10.
labels: {}

# `strict` trusts only apiServerCA and the CAs that the upstream announces. `system-store` adds the public ones.
# The default is strict, or system-store without an apiServerCA.
agentTLSMode: ""

# A proxy for the upstream, such as http://USER:PASSWORD@HOST:3128. It is kept in a Secret.
# The cluster's own API is never reached through it.
proxy: ""
# In its place: a Secret in this namespace that holds that URL under the key `proxy`.
existingProxySecret: ""
noProxy: 127.0.0.0/8,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,.svc,.cluster.local

# Changes nothing but the agent's own state, and reports what would change.
observe: false
# Where Fleet's agent is, on a cluster that moves in from Fleet.
fleetNamespace: cattle-fleet-system

# Lets an upstream that runs with --manage-agents upgrade this agent. It keeps the values that are given here.
upgradable: true

# The longest that a poll may be held. The agent finds out by itself how long the path allows.
pollWait: 4m58s
renderTimeout: 1m
logLevel: info
logFormat: text

image:
  # `localhost` is where `cargo xtask image` puts them, so nothing is pulled from a stranger.
  registry: localhost
  repository: pinnace-agent
  # The default is the chart's appVersion.
  tag: ""
  # Adds -slim to the tag: an image without Helm and Kustomize, for raw manifests alone.
  slim: false
  pullPolicy: IfNotPresent
# Names of Secrets in this namespace.
imagePullSecrets: []

# The limit is twice the peak with a very large chart; docs/install.md has the measurements.
# The agent keeps to it, and sets a bundle aside that needs more.
resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 320Mi
# The most that a render may unpack under /tmp.
scratchSize: 1Gi

rbac:
  # Without it, bind the ServiceAccount yourself.
  create: true
  # What bundles may do. With "", they get only the rules below.
  clusterRole: cluster-admin
  rules: []
serviceAccount:
  create: true
  # The default is the release's name.
  name: ""
  annotations: {}

nodeSelector: {}
tolerations: []
affinity: {}
# For bundles that bring the cluster its network. The restricted Pod Security Standard forbids it.
hostNetwork: false
healthPort: 8080
metrics:
  # Serves /metrics on that port.
  enabled: false
# `Default` uses the node's DNS, so the agent still finds its upstream while the cluster's own is broken.
# `ClusterFirst` is for an upstream or a proxy that is a Service of this cluster.
dnsPolicy: Default
# So that a node under pressure does not evict the one thing that can mend it, and then collect its image.
priorityClassName: system-cluster-critical
podLabels: {}
podAnnotations: {}
extraEnv: []
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# Fleet's names for some of the above, so that its values files work unedited.
fleetAgent:
  nodeSelector: {}
  tolerations: []
  hostNetwork: false
global:
  cattle:
    systemDefaultRegistry: ""
debug: false

# Not for you to set. An agent that upgrades itself gets these from its installation and from its Cluster.
managed: {}
cluster: {}

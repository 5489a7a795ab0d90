# Required: where agents reach the upstream, such as https://fleet.example.com. Agents keep it, so choose a name that will last.
url: ""

tls:
  # A kubernetes.io/tls Secret with your own certificate for that name. Without it, our own CA issues one.
  secretName: ""
  # The CA that signed yours, for agents to trust: as PEM, or as a Secret and its key.
  ca: ""
  caSecretName: ""
  caSecretKey: ca.crt
  # Further names for our own certificate.
  extraNames: []
# `system-store` if your certificate is publicly trusted. It goes into each token's values.
agentTLSMode: ""

agentService:
  type: ClusterIP
  port: 8443
  nodePort: null
  # For a LoadBalancer or NodePort: `Local` keeps the callers' addresses, which approvals show.
  externalTrafficPolicy: Local
  annotations: {}
# Whoever reaches this with the admin's token controls every cluster.
adminService:
  type: ClusterIP
  port: 8444
  nodePort: null
  externalTrafficPolicy: Local
  annotations: {}

# For agents alone, at the host of `url`.
ingress:
  enabled: false
  # `passthrough` leaves TLS to the upstream. `terminate` ends it at the Ingress with tls.secretName, and encrypts again.
  mode: passthrough
  # Whose annotations and resources to write: `traefik`, `nginx`, or `other` for none.
  controller: traefik
  className: ""
  annotations: {}
  # Traefik's.
  entryPoint: websecure
# Addresses or CIDRs whose X-Forwarded-For is believed, such as those of the Ingress's pods.
trustedProxies: []

# More than one needs `database`.
replicas: 1
# PostgreSQL in place of SQLite on a volume.
database:
  # A Secret whose key has the URL, such as postgres://pinnace:PASSWORD@db.example.com/pinnace?sslmode=verify-full.
  secretName: ""
  secretKey: uri
  # A Secret with the CA of the server's certificate, if that is not publicly trusted.
  caSecretName: ""
  caSecretKey: ca.crt

# The key that encrypts the database. By default it is made for you: on the volume with SQLite, and in the Secret
# RELEASE-encryption with PostgreSQL.
encryption:
  # Your own Secret, with the output of `openssl rand -base64 32`. Use one with Argo CD or `helm template`.
  secretName: ""
  secretKey: key
# The age public keys that backups are encrypted to, where `pinnace backup` names none.
backupRecipients: []

# For SQLite.
persistence:
  # The database holds every key and every cluster's identity, so `helm uninstall` keeps the claim.
  size: 8Gi
  storageClassName: null
  existingClaim: ""

drift: correct
maxPending: 1000
pendingTTL: 24h
# Removals that reach more clusters than this, within the window, wait for `pinnace approve`.
removalLimit: 25
removalWindow: 10m
# How long the audit log keeps an entry, or 0 for ever.
auditRetention: 365d
logLevel: info
logFormat: text

# Upgrades the agents, through the Bundle pinnace-agent of each namespace.
manageAgents: false
# Runs ImageScans, and pushes what they find to their GitRepos.
scanImages: false
# Follows Fleet's resources in a management cluster, which needs the chart pinnace-crds.
mirror:
  enabled: false
  # A Secret with that cluster's kubeconfig. Without it, it is this cluster, and the chart grants the rights.
  kubeconfigSecretName: ""
  kubeconfigSecretKey: kubeconfig
  # The most writes that it gets in a second.
  rate: 10

metrics:
  # Serves /metrics on a port of its own, without TLS or a login. A ServiceMonitor switches this on too.
  enabled: false
  port: 9090
  # A series for each cluster.
  perCluster: false
  # These two need the Prometheus Operator's CRDs. Their labels are for its selectors.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  # The rules of alerts.yaml.
  prometheusRule:
    enabled: false
    labels: {}

image:
  # `localhost` is where `cargo xtask image` puts it, so nothing is pulled from a stranger.
  registry: localhost
  repository: pinnace-upstream
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# Names of Secrets in this namespace.
imagePullSecrets: []

# Memory grows with the fleet and with its bundles, so there is no limit.
resources:
  requests:
    cpu: 100m
    memory: 128Mi
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
extraEnv: []
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

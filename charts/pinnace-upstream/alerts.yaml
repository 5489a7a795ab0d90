# Prometheus's rules for the upstream. Every replica has the fleet's figures, so those rules take the maximum.
groups:
  - name: pinnace-upstream
    rules:
      - alert: PinnaceDown
        expr: absent(pinnace_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No upstream is being scraped. Clusters carry on alone, and get no changes."
      - alert: PinnaceNoLeader
        expr: max by (job, namespace) (pinnace_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica runs the controllers, so nothing is placed or rolled out."
      - alert: PinnaceDiskFull
        expr: increase(pinnace_database_errors_total{cause="full"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The database's disk is full, so nothing can be changed."
      - alert: PinnaceDatabaseFailing
        expr: rate(pinnace_database_errors_total{cause="other"}[5m]) > 0 or pinnace_fleet_readable == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its database. Its log says why."
      - alert: PinnaceControllerFailing
        expr: increase(pinnace_controller_failures_total[10m]) > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The controller {{ $labels.controller }} keeps starting over. The log says why."
      - alert: PinnaceOverloaded
        expr: rate(pinnace_refusals_total{reason="Overloaded"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps telling agents to come back later."
      - alert: PinnaceOutOfConnections
        expr: process_open_fds / process_max_fds > 0.9 and on (job, instance) pinnace_leader
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has room for few more agents. Raise its limit on open files, or add a replica."
  - name: pinnace-fleet
    rules:
      - alert: PinnaceManyClustersOffline
        expr: >-
          max by (job, namespace, fleet_namespace) (pinnace_clusters{health="offline"})
          > 0.1 * sum by (job, namespace, fleet_namespace) (max by (job, namespace, fleet_namespace, health) (pinnace_clusters))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the clusters in {{ $labels.fleet_namespace }} are offline."
      - alert: PinnaceClustersHeld
        expr: max by (job, namespace, fleet_namespace) (pinnace_clusters_held) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Clusters in {{ $labels.fleet_namespace }} are clones, or ahead of a restore, and wait for pinnace approve."
      - alert: PinnaceEnrolmentWaiting
        expr: max by (job, namespace, fleet_namespace) (pinnace_registrations_waiting) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Enrolments in {{ $labels.fleet_namespace }} wait for pinnace approve."
      - alert: PinnaceBundleFailing
        expr: >-
          sum by (job, namespace, fleet_namespace, bundle) (
            max by (job, namespace, fleet_namespace, bundle, state) (pinnace_bundle_deployments{state=~"ErrApplied|NotReady|Modified"})
          ) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Bundle {{ $labels.bundle }} fails on {{ $value }} clusters. pinnace status {{ $labels.bundle }} has the causes."
      - alert: PinnaceRolloutStopped
        expr: max by (job, namespace, fleet_namespace, bundle, phase) (pinnace_bundle_rollout_phase{phase=~"Stalled|RolledBack"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The rollout of {{ $labels.bundle }} is {{ $labels.phase }}."
      - alert: PinnaceRemovalWaiting
        expr: max by (job, namespace, fleet_namespace, bundle) (pinnace_bundle_removals_waiting) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The removal of {{ $labels.bundle }} from {{ $value }} clusters waits for pinnace approve."
      - alert: PinnaceGitRepoFailing
        expr: max by (job, namespace, fleet_namespace, gitrepo) (pinnace_gitrepo_failing) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "GitRepo {{ $labels.gitrepo }} cannot be followed, so its bundles stay as they are."
      - alert: PinnaceMirrorLost
        expr: pinnace_mirror_connected == 0 and pinnace_leader == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The upstream cannot follow its management cluster. pinnace status says why."

# For `promtool test rules`. Two replicas must raise an alert about the fleet once.
rule_files: [../charts/pinnace-upstream/alerts.yaml, ../charts/pinnace-agent/alerts.yaml]
tests:
  - name: a sound fleet
    interval: 1m
    input_series:
      - {series: 'pinnace_leader{instance="a"}', values: 1+0x200}
      - {series: 'pinnace_leader{instance="b"}', values: 0+0x200}
      - {series: 'pinnace_clusters{instance="a",fleet_namespace="f",health="ready"}', values: 91+0x200}
      - {series: 'pinnace_clusters{instance="b",fleet_namespace="f",health="ready"}', values: 91+0x200}
      - {series: 'pinnace_clusters{instance="a",fleet_namespace="f",health="offline"}', values: 9+0x200}
      - {series: 'pinnace_clusters{instance="b",fleet_namespace="f",health="offline"}', values: 9+0x200}
      - {series: 'pinnace_bundle_deployments{instance="a",fleet_namespace="f",bundle="web",state="NotReady"}', values: 5+0x20 0+0x180}
      - {series: 'pinnace_bundle_deployments{instance="b",fleet_namespace="f",bundle="web",state="NotReady"}', values: 5+0x20 0+0x180}
      - {series: 'pinnace_bundle_rollout_phase{instance="a",fleet_namespace="f",bundle="web",phase="Soaking"}', values: 1+0x200}
      - {series: 'pinnace_bundle_rollout_phase{instance="b",fleet_namespace="f",bundle="web",phase="Soaking"}', values: 1+0x200}
      - {series: 'pinnace_database_errors_total{instance="a",cause="other"}', values: 0 1+0x199}
      - {series: 'process_open_fds{instance="other"}', values: 99+0x200}
      - {series: 'process_max_fds{instance="other"}', values: 100+0x200}
      - {series: 'pinnace_agent_connected', values: 0+0x50 1+0x150}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3h
        exp_samples: []
  - name: no upstream
    interval: 1m
    input_series:
      - {series: 'up', values: 0+0x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="PinnaceDown"}', value: 1}
  - name: an upstream in trouble
    interval: 1m
    input_series:
      - {series: 'pinnace_leader{instance="a"}', values: 0+0x40}
      - {series: 'pinnace_database_errors_total{instance="a",cause="full"}', values: 0+1x40}
      - {series: 'pinnace_database_errors_total{instance="a",cause="other"}', values: 0+1x40}
      - {series: 'pinnace_controller_failures_total{instance="a",controller="placement"}', values: 0+5x40}
      - {series: 'pinnace_refusals_total{instance="a",reason="Overloaded"}', values: 0+9x40}
      - {series: 'process_open_fds{instance="a"}', values: 95+0x40}
      - {series: 'process_max_fds{instance="a"}', values: 100+0x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="PinnaceDiskFull"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="PinnaceNoLeader"}', value: 1}
          - {labels: '{alertname="PinnaceDiskFull"}', value: 1}
          - {labels: '{alertname="PinnaceDatabaseFailing"}', value: 1}
          - {labels: '{alertname="PinnaceControllerFailing"}', value: 1}
          - {labels: '{alertname="PinnaceOverloaded"}', value: 1}
          - {labels: '{alertname="PinnaceOutOfConnections"}', value: 1}
  - name: a fleet in trouble
    interval: 1m
    input_series:
      - {series: 'pinnace_leader{instance="a"}', values: 1+0x200}
      - {series: 'pinnace_clusters{instance="a",fleet_namespace="f",health="ready"}', values: 89+0x200}
      - {series: 'pinnace_clusters{instance="b",fleet_namespace="f",health="ready"}', values: 89+0x200}
      - {series: 'pinnace_clusters{instance="a",fleet_namespace="f",health="offline"}', values: 11+0x200}
      - {series: 'pinnace_clusters{instance="b",fleet_namespace="f",health="offline"}', values: 11+0x200}
      - {series: 'pinnace_clusters_held{instance="a",fleet_namespace="f"}', values: 1+0x200}
      - {series: 'pinnace_clusters_held{instance="b",fleet_namespace="f"}', values: 1+0x200}
      - {series: 'pinnace_registrations_waiting{instance="a",fleet_namespace="f"}', values: 1+0x200}
      - {series: 'pinnace_registrations_waiting{instance="b",fleet_namespace="f"}', values: 1+0x200}
      - {series: 'pinnace_bundle_deployments{instance="a",fleet_namespace="f",bundle="web",state="ErrApplied"}', values: 3+0x200}
      - {series: 'pinnace_bundle_deployments{instance="b",fleet_namespace="f",bundle="web",state="ErrApplied"}', values: 3+0x200}
      - {series: 'pinnace_bundle_rollout_phase{instance="a",fleet_namespace="f",bundle="web",phase="Stalled"}', values: 1+0x200}
      - {series: 'pinnace_bundle_rollout_phase{instance="b",fleet_namespace="f",bundle="web",phase="Stalled"}', values: 1+0x200}
      - {series: 'pinnace_bundle_removals_waiting{instance="a",fleet_namespace="f",bundle="old"}', values: 30+0x200}
      - {series: 'pinnace_bundle_removals_waiting{instance="b",fleet_namespace="f",bundle="old"}', values: 30+0x200}
      - {series: 'pinnace_gitrepo_failing{instance="a",fleet_namespace="f",gitrepo="shop"}', values: 1+0x200}
      - {series: 'pinnace_gitrepo_failing{instance="b",fleet_namespace="f",gitrepo="shop"}', values: 1+0x200}
      - {series: 'pinnace_mirror_connected{instance="a"}', values: 0+0x200}
      - {series: 'pinnace_leader{instance="a"}', values: 1+0x200}
      - {series: 'pinnace_agent_connected', values: 0+0x200}
      - {series: 'pinnace_agent_repairs_total', values: 0+1x200}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3h
        exp_samples:
          - {labels: '{alertname="PinnaceManyClustersOffline"}', value: 1}
          - {labels: '{alertname="PinnaceClustersHeld"}', value: 1}
          - {labels: '{alertname="PinnaceEnrolmentWaiting"}', value: 1}
          - {labels: '{alertname="PinnaceBundleFailing"}', value: 1}
          - {labels: '{alertname="PinnaceRolloutStopped"}', value: 1}
          - {labels: '{alertname="PinnaceRemovalWaiting"}', value: 1}
          - {labels: '{alertname="PinnaceGitRepoFailing"}', value: 1}
          - {labels: '{alertname="PinnaceMirrorLost"}', value: 1}
          - {labels: '{alertname="PinnaceAgentCutOff"}', value: 1}
          - {labels: '{alertname="PinnaceAgentKeepsRepairing"}', value: 1}

# Rules for a Prometheus at the site, which still sees the agent while the upstream does not.
groups:
  - name: pinnace-agent
    rules:
      - alert: PinnaceAgentCutOff
        expr: pinnace_agent_connected == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The agent has no contact with its upstream. pinnace-agent status says which step fails."
      - alert: PinnaceAgentKeepsRepairing
        expr: increase(pinnace_agent_repairs_total[1h]) > 10
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Something keeps changing what the agent deploys. The agent's log names it."

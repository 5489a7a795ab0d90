# For Pinnace. The Cluster label fleet-agent=stopped stops Fleet's agent, and fleet-agent=running starts it again.
# Without the label, Fleet's agent is left as it is. docs/moving-in.md has the steps.
defaultNamespace: pinnace-system
targetCustomizations:
- name: stopped
  clusterSelector: {matchLabels: {fleet-agent: stopped}}
  yaml: {overlays: [stopped]}
- name: running
  clusterSelector: {matchLabels: {fleet-agent: running}}
  yaml: {overlays: [running]}

data:
  agent: running

data:
  agent: stopped

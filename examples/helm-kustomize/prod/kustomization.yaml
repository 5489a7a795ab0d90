# The chart's output is added to the resources.
replicas:
  - name: kiosk
    count: 3

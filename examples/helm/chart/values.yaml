replicas: 1
site: unknown

spec:
  template:
    spec:
      containers:
        - name: main
          resources:
            limits:
              memory: 32Mi

apiVersion: apps/v1
kind: Deployment
metadata:
  name: roost-worker
spec:
  template:
    spec:
      containers:
        - name: worker
          args: [worker, roost_cli.demo.payments]
          env:
            # The made-up bank is a file, so here each worker has a bank of its own.
            - {name: ROOST_DEMO_DIR, value: /tmp}

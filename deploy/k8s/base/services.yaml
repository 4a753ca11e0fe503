apiVersion: v1
kind: Service
metadata:
  name: roost-router
  labels: &router
    app.kubernetes.io/name: roost
    app.kubernetes.io/component: router
spec:
  selector: *router
  ports:
    - {name: http, port: 80, targetPort: http}
---
# The other two are for the metrics scraper, and list draining pods too. Routers find workers through Postgres.
apiVersion: v1
kind: Service
metadata:
  name: roost-router-metrics
  labels: &router
    app.kubernetes.io/name: roost
    app.kubernetes.io/component: router
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: *router
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
---
apiVersion: v1
kind: Service
metadata:
  name: roost-worker-metrics
  labels: &worker
    app.kubernetes.io/name: roost
    app.kubernetes.io/component: worker
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: *worker
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}

# Whoever reaches a Dask scheduler or worker can run any code there.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: treepairs-scheduler
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: treepairs, app.kubernetes.io/component: scheduler}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: treepairs}
      ports:
        - {port: 8786, protocol: TCP}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: treepairs-worker
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: treepairs, app.kubernetes.io/component: worker}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: treepairs}

# The pod that runs a job may read the two templates, and start and remove its cluster. Dask's pods get no token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: treepairs-runner
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: treepairs-runner
rules:
  - apiGroups: [""]
    resources: [podtemplates]
    resourceNames: [treepairs-scheduler, treepairs-worker]
    verbs: [get]
  - apiGroups: [kubernetes.dask.org]
    resources: [daskclusters]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: treepairs-runner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: treepairs-runner}
subjects:
  - {kind: ServiceAccount, name: treepairs-runner}

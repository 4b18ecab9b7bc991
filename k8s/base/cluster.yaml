# `treepairs run --kubernetes treepairs` hands these two to the Dask operator, as a DaskCluster for that run.
apiVersion: v1
kind: PodTemplate
metadata:
  name: treepairs-scheduler
template:
  metadata:
    labels: {app.kubernetes.io/name: treepairs, app.kubernetes.io/component: scheduler}
  spec:
    automountServiceAccountToken: false
    securityContext:
      runAsNonRoot: true
      runAsUser: 10001
      seccompProfile: {type: RuntimeDefault}
    containers:
      - name: scheduler
        image: treepairs
        command: [dask, scheduler]
        args: [--port=8786, --no-dashboard, "--dashboard-address=127.0.0.1:8787"]
        ports:
          - {name: tcp-comm, containerPort: 8786}
        resources:
          requests: {cpu: "1", memory: 2Gi}
          limits: {memory: 2Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
          - {name: tmp, mountPath: /tmp}
    volumes:
      - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: PodTemplate
metadata:
  name: treepairs-worker
template:
  metadata:
    labels: {app.kubernetes.io/name: treepairs, app.kubernetes.io/component: worker}
  spec:
    automountServiceAccountToken: false
    securityContext:
      runAsNonRoot: true
      runAsUser: 10001
      seccompProfile: {type: RuntimeDefault}
    containers:
      - name: worker
        image: treepairs
        command: [dask, worker]
        args: [--name=$(DASK_WORKER_NAME), --nthreads=1, --memory-limit=2GB, --no-dashboard]
        env:
          # Tasks plan their own memory and leave nothing to spill, so pausing a worker could only hang it.
          - {name: DASK_DISTRIBUTED__WORKER__MEMORY__TARGET, value: "False"}
          - {name: DASK_DISTRIBUTED__WORKER__MEMORY__SPILL, value: "False"}
          - {name: DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE, value: "False"}
        envFrom:
          - secretRef: {name: treepairs-lake}
        resources:
          requests: {cpu: "1", memory: 2560Mi}
          limits: {memory: 2560Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
          - {name: tmp, mountPath: /tmp}
    volumes:
      - {name: tmp, emptyDir: {}}

apiVersion: v1
kind: PodTemplate
metadata:
  name: treepairs-worker
template:
  spec:
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    containers:
      - name: worker
        command: [dask, cuda, worker]
        args: [--name=$(DASK_WORKER_NAME), --resources=GPU=1, --memory-limit=30GB, --no-dashboard]
        resources:
          requests: {cpu: "4", memory: 32Gi}
          limits: {memory: 32Gi, nvidia.com/gpu: "1"}

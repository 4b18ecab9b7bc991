apiVersion: batch/v1
kind: CronJob
metadata:
  name: any
spec:
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      activeDeadlineSeconds: 28800  # the next run goes on from there
      # The pod owns its cluster. If it is killed before it can remove that, both go after this time.
      ttlSecondsAfterFinished: 300
      backoffLimit: 2
      podReplacementPolicy: Failed
      podFailurePolicy:
        rules:
          - action: FailJob  # bad input, or killed for memory: another try would end the same way
            onExitCodes: {operator: In, values: [2, 137]}
      template:
        metadata:
          labels: {app.kubernetes.io/name: treepairs, app.kubernetes.io/component: runner}
        spec:
          restartPolicy: Never
          serviceAccountName: treepairs-runner
          terminationGracePeriodSeconds: 60
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: runner
              image: treepairs
              command: [treepairs]
              workingDir: /jobs
              env:
                - {name: WORKERS, value: "4"}
                - {name: DEVICE, value: cpu}
                - name: POD_NAME
                  valueFrom: {fieldRef: {fieldPath: metadata.name}}
                - name: POD_UID
                  valueFrom: {fieldRef: {fieldPath: metadata.uid}}
              envFrom:
                - secretRef: {name: treepairs-lake}
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: jobs, mountPath: /jobs, readOnly: true}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: jobs, configMap: {name: treepairs-jobs}}
            - {name: tmp, emptyDir: {}}

# A Job whose pods are replaced when they stop to free their memory. That does not count against
# backoffLimit, but an OOM kill or any other failure does. It needs Kubernetes 1.26 or later.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  backoffLimit: 2
  podFailurePolicy:
    rules:
      - action: Ignore
        onExitCodes: { containerName: train, operator: In, values: [75] }
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: registry.example/train # with the oomcast wheel
          command: [oomcast, run, --restart, "0", --, torchrun, --nproc-per-node=8, train.py]
          resources:
            limits: { memory: 64Gi }
          volumeMounts:
            - { name: checkpoints, mountPath: /checkpoints } # the script must save here
      volumes:
        - name: checkpoints
          persistentVolumeClaim: { claimName: checkpoints }

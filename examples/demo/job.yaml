apiVersion: batch/v1
kind: Job
metadata: {name: hungry, namespace: hodei-demo}
spec:
  backoffLimit: 1
  template:
    metadata:
      labels: {hodei.io/tenant: ml, size: small}
    spec:
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: train
          image: images.example/busybox:1.35
          command: [sh, -c, 'sleep 1; dd if=/dev/zero of=/dev/null bs=100M count=1 2>/dev/null && echo "100 MB fit"']
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}

id: 00000000-0000-4000-8000-000000000002
tenant: acme
image: busybox:1.35
command: [sh, run.sh]
files: {/job/run.sh: "sleep 2; echo 42 > /dev/termination-log; exit 3"}
pod: {spec: {containers: [{name: worker, workingDir: /job}]}}
attempt: 2
previousWorker: 00000000-0000-4000-8000-000000000001

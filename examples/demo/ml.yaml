tenant: ml
image: images.example/busybox:1.35
command: [sh, -c, 'echo "training as user $(id -u), with no cache: ${CACHE_DIR:-none}"; exit 75']
annotations: {sim.test/exit-code: "75"} # Only a simulated node reads this.

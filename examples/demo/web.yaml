tenant: web
image: busybox:1.35
command: [sh, -c, 'echo "building in $CACHE_DIR" && touch "$CACHE_DIR/site" && ls "$CACHE_DIR"']
annotations: {sim.test/exit-code: "0"} # Only a simulated node reads this.

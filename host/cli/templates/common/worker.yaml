image: busybox:1.35
command: [sh, -c, 'echo "my team is $TEAM"']

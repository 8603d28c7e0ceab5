name: a service starts before the worker
settings:
  containers: [{name: db, image: postgres, startupProbe: {tcpSocket: {port: 5432}}}]
  env: {DB_PORT: 5432, DB_HOST: localhost}
worker: {image: busybox, env: {DB_HOST: mine}}
---
name: Docker-in-Docker
trusted: true
settings: {preset: dind}
---
name: which the guard refuses unless it is trusted
settings: {preset: dind}
---
name: rootless BuildKit, for an old cluster
trusted: true
settings: {preset: buildkit, legacy: true}
---
name: rootless BuildKit needs trust too
settings: {preset: buildkit}

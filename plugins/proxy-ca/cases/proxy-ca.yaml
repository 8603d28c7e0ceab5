name: both spellings are set, and NO_PROXY is merged
settings: {httpProxy: "http://proxy:3128", noProxy: [corp.example, localhost]}
worker: {image: busybox, serverAddress: "http://plane.hodei-system:50051", env: {no_proxy: "mine.example, localhost"}}
---
name: the request's own proxy stays, in either spelling and as a secret
settings: {httpProxy: "http://proxy:3128"}
worker: {image: busybox, env: {http_proxy: "http://mine"}, secretEnv: {HTTPS_PROXY: "http://user:password@mine", NO_PROXY: a}}
---
name: every container gets the bundle
settings: {caBundle: {configMap: authorities}}
tenant: {limits: {configMaps: [authorities]}}
pod: {spec: {initContainers: [{name: clone, image: git}]}}
worker: {image: busybox, env: {SSL_CERT_FILE: /mine}}

name: both spellings are set, and NO_PROXY is merged
settings: {httpProxy: "http://proxy:3128", noProxy: [corp.example, localhost]}
worker: {image: busybox, serverAddress: "http://plane.hodei-system:50051", env: {no_proxy: "mine.example, localhost"}}
expect:
  fields:
    spec.containers[worker].env[HTTPS_PROXY].value: "http://proxy:3128"
    spec.containers[worker].env[HTTP_PROXY].value: "http://proxy:3128"
    spec.containers[worker].env[NO_PROXY].value: "mine.example,localhost,corp.example,127.0.0.1,.svc,.cluster.local,$(KUBERNETES_SERVICE_HOST),plane.hodei-system"
    spec.containers[worker].env[http_proxy].value: "http://proxy:3128"
    spec.containers[worker].env[https_proxy].value: "http://proxy:3128"
    spec.containers[worker].env[no_proxy].value: "mine.example,localhost,corp.example,127.0.0.1,.svc,.cluster.local,$(KUBERNETES_SERVICE_HOST),plane.hodei-system"
---
name: the request's own proxy stays, in either spelling and as a secret
settings: {httpProxy: "http://proxy:3128"}
worker: {image: busybox, env: {http_proxy: "http://mine"}, secretEnv: {HTTPS_PROXY: "http://user:password@mine", NO_PROXY: a}}
expect: {}
---
name: every container gets the bundle
settings: {caBundle: {configMap: authorities}}
tenant: {limits: {configMaps: [authorities]}}
pod: {spec: {initContainers: [{name: clone, image: git}]}}
worker: {image: busybox, env: {SSL_CERT_FILE: /mine}}
expect:
  fields:
    spec.containers[worker].env[CURL_CA_BUNDLE].value: "/etc/ca-bundle/ca.crt"
    spec.containers[worker].env[GIT_SSL_CAINFO].value: "/etc/ca-bundle/ca.crt"
    spec.containers[worker].env[NODE_EXTRA_CA_CERTS].value: "/etc/ca-bundle/ca.crt"
    spec.containers[worker].env[REQUESTS_CA_BUNDLE].value: "/etc/ca-bundle/ca.crt"
    spec.containers[worker].volumeMounts[/etc/ca-bundle].name: "ca-bundle"
    spec.containers[worker].volumeMounts[/etc/ca-bundle].readOnly: true
    spec.initContainers[clone].env[CURL_CA_BUNDLE].value: "/etc/ca-bundle/ca.crt"
    spec.initContainers[clone].env[GIT_SSL_CAINFO].value: "/etc/ca-bundle/ca.crt"
    spec.initContainers[clone].env[NODE_EXTRA_CA_CERTS].value: "/etc/ca-bundle/ca.crt"
    spec.initContainers[clone].env[REQUESTS_CA_BUNDLE].value: "/etc/ca-bundle/ca.crt"
    spec.initContainers[clone].env[SSL_CERT_FILE].value: "/etc/ca-bundle/ca.crt"
    spec.initContainers[clone].volumeMounts[/etc/ca-bundle].name: "ca-bundle"
    spec.initContainers[clone].volumeMounts[/etc/ca-bundle].readOnly: true
    spec.volumes[ca-bundle].configMap.items: [{"key":"ca.crt","path":"ca.crt"}]
    spec.volumes[ca-bundle].configMap.name: "authorities"
---
name: an empty NO_PROXY is added to
settings: {httpProxy: "http://proxy.example:3128"}
pod: {spec: {containers: [{name: worker, env: [{name: NO_PROXY}, {name: HTTP_PROXY, value: a}, {name: HTTPS_PROXY, value: a}]}]}}
expect:
  fields:
    spec.containers[worker].env[NO_PROXY].value: "localhost,127.0.0.1,.svc,.cluster.local,$(KUBERNETES_SERVICE_HOST)"
    spec.containers[worker].env[no_proxy].value: "localhost,127.0.0.1,.svc,.cluster.local,$(KUBERNETES_SERVICE_HOST)"

name: the first rule that matches names the reason
settings: {rules: [{pattern: "(?i)no space left", reason: DiskFull}, {pattern: "HTTP 5\\d\\d", reason: UpstreamDown, retryable: true}]}
status: {state: Terminated, reason: Failed, exitCode: 1}
cluster: {logs: [fetching, "error: HTTP 503", giving up]}
expect:
  status:
    reason: "UpstreamDown"
    retryable: true
---
name: with no match the reason stays
settings: {rules: [{pattern: "(?i)no space left", reason: DiskFull}, {pattern: "HTTP 5\\d\\d", reason: UpstreamDown, retryable: true}]}
status: {state: Terminated, reason: Failed, exitCode: 1}
cluster: {logs: ["error: HTTP 404"]}
expect: {}
---
name: a worker that completed isn't looked at
settings: {rules: [{pattern: "(?i)no space left", reason: DiskFull}, {pattern: "HTTP 5\\d\\d", reason: UpstreamDown, retryable: true}]}
status: {state: Terminated, reason: Completed, exitCode: 0}
cluster: {logs: [No space left on device]}
expect: {}
---
name: a wrong pattern is an error at load
settings: {rules: [{pattern: "(", reason: Broken}]}
expect:
  refusal: "doesn't load: settings: the pattern of `Broken`: found open group without closing ')'"

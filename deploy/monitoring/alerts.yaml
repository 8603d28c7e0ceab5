# A Prometheus rule file. It is also the `spec` of a PrometheusRule.
groups:
  - name: hodei-k8s
    rules:
      - alert: HodeiHasNoLeader
        expr: max by (provider) (hodei_k8s_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Provider {{ $labels.provider }} has no leader, so nothing times out and no pool is filled."
      - alert: HodeiIsAbsent
        expr: absent(hodei_k8s_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica is being scraped."
      - alert: HodeiWatchIsStale
        expr: max by (namespace) (hodei_k8s_watch_stale) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A namespace's pods aren't being heard of."
      - alert: HodeiConfigurationIsWrong
        expr: max by (provider) (hodei_k8s_config_problems) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A change of the files hasn't taken effect. /v1/status says why."
      - alert: HodeiTenantIsInDoubt
        expr: max by (tenant) (hodei_k8s_tenant_in_doubt) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Tenant {{ $labels.tenant }} takes no new workers."
      - alert: HodeiPluginDoesNotLoad
        expr: max by (plugin) (hodei_k8s_plugin_load_failed) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Plugin {{ $labels.plugin }} doesn't load."
      - alert: HodeiPluginIsCutOff
        expr: max by (plugin, tenant) (hodei_k8s_plugin_cut_off) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Plugin {{ $labels.plugin }} keeps failing for tenant {{ $labels.tenant }}."
      - alert: HodeiPluginBreaksLimits
        expr: max by (plugin, tenant) (hodei_k8s_plugin_breaks_limits) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The guard keeps refusing what plugin {{ $labels.plugin }} writes for tenant {{ $labels.tenant }}."
      - alert: HodeiCreatesAreRefused
        expr: |
          sum by (tenant, cause) (rate(hodei_k8s_creates_refused_total{cause!~"OverQuota|Deferred"}[10m])) > 0
            unless on (tenant) sum by (tenant) (rate(hodei_k8s_pods_created_total[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Every create of tenant {{ $labels.tenant }} is refused, as {{ $labels.cause }}."
      - alert: HodeiQuotaIsFull
        expr: |
          max by (tenant, resource) (hodei_k8s_tenant_quota_used)
            / (max by (tenant, resource) (hodei_k8s_tenant_quota_limit) > 0) >= 0.95
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Tenant {{ $labels.tenant }} has used up its quota of {{ $labels.resource }}, so its jobs wait or are refused."
      - alert: HodeiPoolIsFailing
        expr: max by (tenant, pool) (hodei_k8s_pool_failing) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.tenant }}/{{ $labels.pool }} can't start workers."
      - alert: HodeiApiCallsFail
        expr: sum(rate(hodei_k8s_api_errors_total{kind=~"Unreachable|Server|Throttled"}[5m])) / sum(rate(hodei_k8s_api_requests_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the calls to the API server fail."

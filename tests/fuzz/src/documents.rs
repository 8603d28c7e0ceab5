//! No file makes anything panic on its way to tenants or, as a request, to a guarded pod.
#![no_main]

use hodei_k8s_core::{
    config::{Configuration, read_documents},
    guard, pod,
    spec::read_request,
    tenant::Forest,
    yaml,
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut config = Configuration::default();
    if read_documents(&mut config, "hodei.yaml".as_ref(), bytes).is_ok()
        && let Ok(forest) = Forest::resolve_each(&config)
    {
        let _ = (forest.plugin_flaws(&config.plugins), forest.pool_flaws(&config.pools));
    }
    let Ok(spec) = yaml::read_with(bytes, read_request) else { return };
    let (config, spec) = (Configuration::default(), spec.with_fragment_lifted());
    let forest = Forest::resolve(&config).unwrap();
    let Some(tenant) = forest.find(&spec.tenant) else { return };
    if let Ok(draft) = pod::base(&config.id, &config.provider, tenant, &spec) {
        guard::check(&draft, &config.provider, tenant, &[], Default::default());
    }
});

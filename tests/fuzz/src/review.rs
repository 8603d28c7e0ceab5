//! No admission review makes anything panic, and the JSON patch of each answer turns the pod that came into the one that was meant.
#![no_main]

use base64::{Engine, prelude::BASE64_STANDARD};
use hodei_k8s_core::{
    admission::{Answer, Review, changes},
    config::Configuration,
    guard,
    marks::ForeignMark,
    pod::ForeignPod,
    tenant::Forest,
    value::WorkerId,
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(Ok(review)) = serde_json::from_slice(bytes).map(Review::read) else { return };
    let config = Configuration::default();
    let (forest, provider) = (Forest::resolve(&config).unwrap(), &config.provider);
    let tenant = forest.iter().next().unwrap();
    if let Some(old) = &review.old {
        let _ = (changes::check_marks(old, &review.pod), changes::concerns_limits(old, &review.pod));
        changes::violations((old, &review.pod), provider, tenant, Default::default());
    }
    let mark = ForeignMark::for_new(&review.pod, &review.namespace, &Default::default());
    let Ok(source) = ForeignPod::read(review.pod, provider.sandbox.depth) else { return };
    let spec = source.request(WorkerId::random(), tenant);
    let Ok(draft) = source.draft(&config.id, provider, tenant, &spec) else { return };
    if !guard::check(&draft, provider, tenant, &[], Default::default()).is_empty() {
        return;
    }
    let (mut meant, mut patched) = (source.finish(draft.into_parts().0, &[]), source.original().clone());
    mark.add_to(&mut meant);
    let answer = Answer::changed(&patched, &meant, Vec::new()).into_review(&review.uid);
    let patch = BASE64_STANDARD.decode(answer["response"]["patch"].as_str().unwrap()).unwrap();
    json_patch::patch(&mut patched, &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap()).unwrap();
    assert_eq!(patched, meant);
});

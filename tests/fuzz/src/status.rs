//! No pod or Event, whoever has annotated it, makes its reading or its classification panic.
#![no_main]

use hodei_k8s_core::status::{NodeHealth, Observation, PodEvent, PodFacts, classify, record::Recorded};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(object) = serde_json::from_slice(bytes) else { return };
    let (pod, events) = (&PodFacts::read(&object), &[PodEvent::read(&object)]);
    let (node, timeouts, now) = (NodeHealth::Unknown, &Default::default(), Some(pod.created));
    classify(Observation { pod, events, node, departure: None, timeouts, now }).status.explanation();
    pod.timeline(events, None);
    Recorded::read(&object, &Default::default());
});

//! A namespace's LimitRanges, as far as the API server's refusals have told them. Reading them would take a right.

use std::collections::BTreeMap;

use crate::value::Quantity;

/// The bounds on one resource. Amounts and the ratio are in thousandths.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Bounds {
    pub least: u128,
    pub most: Option<u128>,
    pub most_for_pod: Option<u128>,
    /// Of a limit to its request.
    pub ratio: Option<u128>,
}

/// What is known to bound the amounts that the provider fills in.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LimitRange(BTreeMap<String, Bounds>);

impl LimitRange {
    pub(super) fn of(&self, resource: &str) -> Bounds {
        self.0.get(resource).copied().unwrap_or_default()
    }

    /// Takes in a refusal's message.
    pub fn learn(&mut self, refusal: &str) {
        for resource in ["cpu", "memory", "ephemeral-storage"] {
            let amounts = |lead: String| {
                let texts = refusal.split(&lead).skip(1).filter_map(|rest| rest.split([',', ' ']).next());
                texts
                    .filter_map(|text| text.trim_end_matches('.').parse::<Quantity>().ok())
                    .map(|it| it.milli())
                    .collect::<Vec<_>>()
            };
            let usage =
                |extreme: &str, kind: &str| amounts(format!("{extreme} {resource} usage per {kind} is "));
            let ratio = |kind: &str| amounts(format!("{resource} max limit to request ratio per {kind} is "));
            let old = self.of(resource);
            let new = Bounds {
                least: [usage("minimum", "Container"), usage("minimum", "Pod")]
                    .concat()
                    .into_iter()
                    .fold(old.least, Ord::max),
                most: usage("maximum", "Container").into_iter().chain(old.most).min(),
                most_for_pod: usage("maximum", "Pod").into_iter().chain(old.most_for_pod).min(),
                ratio: [ratio("Container"), ratio("Pod")]
                    .concat()
                    .into_iter()
                    .chain(old.ratio)
                    .filter(|it| *it > 0)
                    .min(),
            };
            self.0.extend((new != old).then(|| (resource.to_owned(), new)));
        }
    }
}

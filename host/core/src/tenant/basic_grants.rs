//! What a plugin that nobody has read may have: nothing with which it could take a worker's token.

use serde_json::json;

use crate::{
    config::GrantLimits,
    draft::{ClusterGrant, Grants, Path, WriteGrant},
};

/// Labels, annotations, resources and placement.
const WRITE: [&[&str]; 10] = [
    &["metadata", "labels"],
    &["metadata", "annotations"],
    &["spec", "resources"],
    &["spec", "containers", "*", "resources"],
    &["spec", "initContainers", "*", "resources"],
    &["spec", "affinity"],
    &["spec", "nodeSelector"],
    &["spec", "tolerations"],
    &["spec", "topologySpreadConstraints"],
    &["spec", "priorityClassName"],
];
/// What placing a pod and naming its state go by.
pub(super) const CLUSTER: [&str; 3] = ["nodes", "workers", "events"];

/// The two kinds of grant.
trait Grant: Sized + Clone + PartialEq {
    fn basic() -> Vec<Self>;
    fn is_basic(&self, basic: &[Self]) -> bool;
    fn overlaps(&self, other: &Self) -> bool;
}

impl Grant for WriteGrant {
    fn basic() -> Vec<Self> {
        WRITE.map(|steps| Self(Path(steps.iter().map(|step| (*step).into()).collect()))).into()
    }

    fn is_basic(&self, basic: &[Self]) -> bool {
        // The rest of `metadata` is the pod's identity.
        self.0 == Path::of(["metadata"]) || basic.iter().any(|area| area.covers(&self.0))
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.intersect(other).is_some()
    }
}

impl Grant for ClusterGrant {
    fn basic() -> Vec<Self> {
        CLUSTER.map(|name| Self(name.to_owned())).into()
    }

    fn is_basic(&self, basic: &[Self]) -> bool {
        basic.contains(self)
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.intersect(other).is_some()
    }
}

/// A list of only basic grants narrows them. One that has more adds to the basic ones of which it names no part.
fn widened<G: Grant>(listed: Option<&Vec<G>>) -> Option<Vec<G>> {
    let (listed, mut basic) = (listed?, G::basic());
    let has_more = listed.iter().any(|grant| !grant.is_basic(&basic));
    basic.retain(|area| has_more && !listed.iter().any(|grant| grant.overlaps(area)));
    Some([listed.clone(), basic].concat())
}

fn unlisted<G: Grant>(asked: &[G], listed: Option<&Vec<G>>) -> Vec<G> {
    let (basic, listed) = (G::basic(), listed.map_or(&[][..], Vec::as_slice));
    let is_known = |grant: &G| grant.is_basic(&basic) || listed.iter().any(|other| other.overlaps(grant));
    asked.iter().filter(|grant| !is_known(grant)).cloned().collect()
}

/// The bound that a document's `grants` put on a plugin that isn't `stock:`.
pub(super) fn bound(listed: &GrantLimits) -> GrantLimits {
    GrantLimits { write: widened(listed.write.as_ref()), cluster: widened(listed.cluster.as_ref()) }
}

/// Refuses what is `asked` beyond the basic grants and isn't `listed`, with the lines that would allow it.
pub(super) fn check(asked: &Grants, listed: &GrantLimits) -> Result<(), String> {
    fn line<G: Grant + serde::Serialize>(name: &str, asked: &[G], listed: Option<&Vec<G>>) -> Option<String> {
        let more = Some(unlisted(asked, listed)).filter(|more| !more.is_empty())?;
        let all: Vec<_> =
            listed.into_iter().flatten().chain(&more).map(|grant| json!(grant).to_string()).collect();
        Some(format!("\n    {name}: [{}]", crate::text::one_line(&all.join(", "), 16 << 10)))
    }
    let lines = [
        line("write", &asked.write, listed.write.as_ref()),
        line("cluster", &asked.cluster, listed.cluster.as_ref()),
    ];
    match lines.into_iter().flatten().collect::<String>() {
        lines if lines.is_empty() => Ok(()),
        lines => Err(format!(
            "grants: it asks for more than labels, annotations, resources and placement. If you trust it with that, put this in its `spec`:\n  grants:{lines}"
        )),
    }
}

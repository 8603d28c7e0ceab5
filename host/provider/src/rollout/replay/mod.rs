//! Records plugins' calls, and has another revision repeat them. Shadows and replays both do that.

mod call;
mod comparison;
mod recorder;
mod views;

use std::{
    collections::BTreeSet,
    io::{BufRead, Read},
    sync::Arc,
};

use hodei_k8s_core::draft::Draft;
use hodei_k8s_sandbox::{ClusterView, Hook};

use self::{
    call::{CallResult, VERSION},
    comparison::Found,
    views::Playback,
};
pub(crate) use self::{
    call::{RecordedCall, observe},
    recorder::Recorder,
};
use crate::{
    Comparison, ProviderError,
    plugins::{PluginHost, Revision},
};

/// The longest line of a recording.
const MAX_LINE: u64 = 64 << 20;

/// How `revision` differs on `call`; `None` if the sandbox had no room to find out.
pub(crate) async fn repeat(
    host: &PluginHost,
    revision: &Arc<Revision>,
    call: &Arc<RecordedCall>,
    live: Option<Arc<dyn ClusterView>>,
) -> Option<Vec<Found>> {
    let (revision, call) = (revision.clone(), call.clone());
    let repeat = async move {
        let cluster = Arc::new(Playback::new(call.cluster.clone(), live));
        let (mut draft, mut effects) = (Draft::from(call.draft.clone()), Vec::new());
        let (hook, context) = ((call.hook, call.proposed.as_ref()), Arc::new(call.context(cluster.clone())));
        let answer = revision.invoke(hook, (context, call.rank), &mut draft, &mut effects).await;
        match cluster.unanswered() {
            Some(query) => vec![Found::unanswered(&query)],
            None => Found::between(&call, &CallResult::of(&answer, &call.draft.pod, &draft, &effects)),
        }
    };
    host.sandbox.run_aside(repeat).await.ok()
}

/// Repeats every call in `recording`. A line that a crash cut short is left out.
pub(crate) async fn over(
    host: &PluginHost,
    revision: &Arc<Revision>,
    mut recording: impl BufRead,
) -> Result<Comparison, ProviderError> {
    let invalid = |why: String| ProviderError::InvalidRequest(why);
    let (mut comparison, mut hooks, mut line) = (Comparison::default(), BTreeSet::new(), Vec::new());
    for number in 1_u64.. {
        line.clear();
        let length = recording.by_ref().take(MAX_LINE).read_until(b'\n', &mut line);
        match length.map_err(|error| invalid(format!("can't read the recording: {error}")))? {
            0 => break,
            length if length as u64 == MAX_LINE => {
                return Err(invalid(format!("line {number} of the recording is over 64 MiB")));
            }
            _ => {}
        }
        let text = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line).trim_ascii();
        match serde_json::from_slice::<RecordedCall>(text) {
            _ if text.is_empty() => {}
            Ok(call) if call.is_valid() => {
                let call = Arc::new(call);
                hooks.insert(call.hook);
                comparison.add(&call, repeat(host, revision, &call, None).await);
            }
            Err(error) if error.is_eof() => comparison.left_out += 1,
            _ => {
                return Err(invalid(format!(
                    "line {number} of the recording isn't a call of version {VERSION}: give what `hodei-k8s plugin recording` prints, as UTF-8"
                )));
            }
        }
    }
    if hooks.is_empty() {
        return Err(invalid(
            "the recording has no call: set `record: true` on the plugin, and create some workers".into(),
        ));
    }
    Hook::ALL
        .into_iter()
        .filter(|hook| revision.has(*hook) && !hooks.contains(hook))
        .for_each(|hook| comparison.add_untried(hook));
    Ok(comparison)
}

//! Runs commands in the container `worker` of our own pods.

mod variables;

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use hodei_k8s_cluster::{Collection, command_query};
use hodei_k8s_core::{object::names::WORKER, status::PodFacts, value::duration};
use tokio::time::{Instant, timeout_at};

use crate::{
    Exec, ExecOutput, ProviderError, WorkerId, WorkerState,
    workers::{Tracker, Workers},
};

/// The most bytes that a command may take in its URL, which can have 64 KiB in all.
const MAX_COMMAND: usize = 63 << 10;
/// The first minor version of Kubernetes 1 in which a command's input can be closed.
const CLOSES_INPUT: u32 = 30;

fn check_command(command: &[String]) -> Result<(), ProviderError> {
    let why = match command.first() {
        None => "name the program to run",
        Some(program) if program.is_empty() => "name the program to run",
        _ if command.iter().any(|word| word.contains('\0')) => "a process can't be given a NUL byte",
        _ if command_query(command).len() > MAX_COMMAND => {
            "it is over 63 KiB, with each mark of punctuation as three bytes: send a long script as input"
        }
        _ => return Ok(()),
    };
    Err(ProviderError::InvalidRequest(format!("command: {why}")))
}

/// The worker's facts, once a command can run in it.
async fn await_running(tracker: &Tracker, id: WorkerId) -> Result<std::sync::Arc<PodFacts>, ProviderError> {
    let refuse =
        |why: &str| Err(ProviderError::Conflict(format!("no command can run in worker {id}: {why}")));
    let is_unclaimed = |facts: &PodFacts| facts.marks.pool.is_some() && facts.marks.claim.is_none();
    let facts = tracker.find(id, None).await?;
    if facts.is_foreign() {
        return refuse("its pod is another tool's");
    } else if is_unclaimed(&facts) {
        // Another process may have claimed it a moment ago.
        tracker.refresh(&facts).await?;
    }
    let status = tracker.wait(id, None, |status| status.state != WorkerState::Creating).await?;
    match tracker.find(id, None).await? {
        _ if status.state.has_reached("Terminating") => {
            // Its message may quote its command, and a refusal goes to the audit log.
            let reason = status.reason.map(|reason| format!(" ({})", reason.as_str())).unwrap_or_default();
            refuse(&format!("it has ended or is ending{reason}: `explain` says why"))
        }
        // What a command left there would reach somebody else's job.
        facts if is_unclaimed(&facts) => refuse("it is a pool's, and isn't claimed: claim one"),
        facts => Ok(facts),
    }
}

pub(crate) async fn run(
    workers: &Workers,
    id: WorkerId,
    Exec { mut command, env, timeout, mut stdin }: Exec,
) -> Result<BoxStream<'static, Result<ExecOutput, ProviderError>>, ProviderError> {
    check_command(&command)?;
    if !env.is_empty() {
        let (reader, line) = variables::preamble(&env)?;
        command.splice(..0, reader);
        stdin = Some(stream::iter([Ok(line.into())]).chain(stream::iter(stdin).flatten()).boxed());
    }
    if stdin.is_some() && workers.creator.pipeline.platform.get().minor < CLOSES_INPUT {
        return Err(ProviderError::InvalidRequest(
            "a command can have input and variables only from Kubernetes 1.30 on".into(),
        ));
    }
    let (tracker, deadline) = (&workers.tracker, Instant::now() + timeout.min(duration::MAX));
    let late = move |what: &str| {
        ProviderError::TimedOut(format!("{what} within its time limit of {}", duration::print(timeout)))
    };
    let start = async {
        let facts = await_running(tracker, id).await?;
        let pods = Collection::core("pods", &facts.namespace);
        Ok::<_, ProviderError>(tracker.cluster.exec(&pods, (&facts.name(), WORKER), &command, stdin).await?)
    };
    let output = timeout_at(deadline, start).await.map_err(|_| late("the command didn't start"))??;
    let limited = stream::unfold(Some(output), move |output| async move {
        let mut output = output?;
        // A command that prints all the time would never let the timer fire.
        match timeout_at(deadline, output.next())
            .await
            .ok()
            .filter(|it| Instant::now() < deadline || matches!(it, None | Some(Ok(ExecOutput::Exit(_)))))
        {
            Some(item) => Some((item?.map_err(ProviderError::from), Some(output))),
            None => Some((Err(late("the command may still be running, since it didn't end")), None)),
        }
    });
    Ok(limited.boxed())
}

#[test]
fn a_command_is_measured_as_it_goes_into_its_url() {
    let passes = |word: &str, count| check_command(&["sh".into(), word.repeat(count)]).is_ok();
    assert_eq!([passes("a", 60_000), passes(";", 20_000), passes(";", 22_000)], [true, true, false]);
}

import type { ComponentChildren, JSX } from "preact";
import { Loaded } from "../components/Loaded";
import { State, WorkerTable } from "../components/WorkerTable";
import { age, amount } from "../format";
import { workersUrl } from "../router";
import { useLive } from "../service";
import type { LogEntry, Worker as Data, WorkerHistory } from "../types";

const TAIL = 500;

function Lines({ lines }: { lines: LogEntry[] }): JSX.Element {
  // A stream that is cut ends with a problem in place of a line.
  const text = lines.map((line) => (line.message ?? "") + (line.partial ? "" : "\n")).join("");
  if (lines.length === 0) return <p class="quiet">There is no log to show.</p>;
  return <pre tabIndex={0}>{text}</pre>;
}

function Log({ path }: { path: string }): JSX.Element {
  const reply = useLive<LogEntry[]>(`${path}/logs?tail=${TAIL}`, 4000);
  return <Loaded reply={reply}>{(lines) => <Lines lines={lines} />}</Loaded>;
}

function Facts({ worker }: { worker: Data }): JSX.Element {
  const { cpuMillis, memoryBytes, gpus } = worker.resources;
  const facts: [string, ComponentChildren][] = [
    ["Tenant", <a href={workersUrl({ tenant: worker.tenant })}>{worker.tenant}</a>],
    ["Pod", `${worker.namespace}/${worker.pod}${worker.hasPod ? "" : " (gone)"}`],
    ["Owner", worker.owner],
    ["Pool", worker.pool],
    ["Node", worker.node],
    [
      "Requests",
      `${cpuMillis / 1000} CPU, ${amount("memory", memoryBytes)} memory${gpus ? `, ${gpus} GPUs` : ""}`,
    ],
    ["Ran for", worker.started && age(worker.started, worker.finished)],
    ["Exit code", worker.exitCode?.toString()],
    ["Attempt", worker.attempt],
    [
      "Labels",
      Object.entries(worker.labels)
        .map(([key, value]) => `${key}=${value}`)
        .join(", "),
    ],
    [
      "Shaped by",
      worker.plugins.length === 0
        ? "No plugin"
        : worker.plugins.map((plugin) => (
            <div>
              <a class="name" href={workersUrl({ plugin })}>
                {plugin}
              </a>
            </div>
          )),
    ],
  ];
  return (
    <dl>
      {facts
        .filter(([, value]) => value)
        .map(([name, value]) => (
          <>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </>
        ))}
    </dl>
  );
}

export function Worker({ tenant, id }: { tenant: string; id: string }): JSX.Element {
  const path = `/v1/tenants/${tenant}/workers/${id}`;
  return (
    <Loaded reply={useLive<WorkerHistory>(`${path}/history`)}>
      {({ worker, explanation, timeline, earlierAttempts }) => (
        <>
          <section class="card">
            <h2>
              <State worker={worker} /> <span class="name">{worker.id}</span>
            </h2>
            <p>{explanation}</p>
          </section>
          <div class="columns">
            <section class="card">
              <h2>Details</h2>
              <Facts worker={worker} />
            </section>
            <section class="card">
              <h2>Timeline</h2>
              <dl>
                {timeline.map(({ at, message }) => (
                  <>
                    <dt>
                      <time dateTime={at} title={at}>
                        {new Date(at).toLocaleTimeString()}
                      </time>
                    </dt>
                    <dd>{message}</dd>
                  </>
                ))}
              </dl>
            </section>
          </div>
          {worker.result !== null && (
            <section class="card">
              <h2>Result</h2>
              <pre tabIndex={0}>{worker.result}</pre>
              {worker.resultTruncated && <p class="warn">Kubernetes may have cut this short.</p>}
            </section>
          )}
          {worker.attempt > 1 && (
            <section class="card">
              <h2>Earlier attempts</h2>
              <WorkerTable
                workers={earlierAttempts}
                empty="They are no longer known, or the request didn’t name its previousWorker."
              />
            </section>
          )}
          <section class="card">
            <h2>Log</h2>
            {worker.hasPod && worker.started ? <Log path={path} /> : <Lines lines={worker.lastLines} />}
          </section>
        </>
      )}
    </Loaded>
  );
}

import type { ComponentChildren, JSX } from "preact";
import { age } from "../format";
import { workerUrl } from "../router";
import type { Worker } from "../types";
import { Table } from "./Table";

const RETIRED = "Completed Destroyed IdleTimeout Expired Drifted Empty Underutilized Interrupted".split(" ");

export function State({ worker: { state, reason } }: { worker: Worker }): JSX.Element {
  const isOver = state === "Terminated";
  const isAsWanted = RETIRED.includes(reason ?? "");
  const tone = isOver ? (isAsWanted ? "quiet" : "bad") : reason ? "warn" : "good";
  return <span class={`badge ${tone}`}>{isOver || reason === "Queued" ? reason : state}</span>;
}

export function WorkerTable({
  workers,
  empty,
}: {
  workers: Worker[];
  empty: ComponentChildren;
}): JSX.Element {
  const columns = ["Worker", "Tenant", "State", "Why", "Node", "Age"];
  return (
    <Table columns={columns} rows={workers} identify={(worker) => worker.id} empty={empty}>
      {(worker) => [
        <a class="name" href={workerUrl(worker)}>
          {worker.admitted ? worker.pod : worker.id.slice(0, 8)}
        </a>,
        worker.tenant,
        <State worker={worker} />,
        <span class="brief">{worker.message}</span>,
        worker.node,
        age(worker.created),
      ]}
    </Table>
  );
}

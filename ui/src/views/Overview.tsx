import type { JSX } from "preact";
import { Loaded } from "../components/Loaded";
import { Table } from "../components/Table";
import { age, amount, count } from "../format";
import { workersUrl, workerUrl } from "../router";
import { useLive } from "../service";
import type { Health, Overview as Data, Resource, Tenant } from "../types";

const RESOURCES: Resource[] = ["workers", "cpu", "memory", "gpus"];

function ProviderHealth(): JSX.Element | null {
  const { data, problem } = useLive<Health>("/v1/status", 5000);
  if (problem?.status === 403) {
    return <p class="quiet">To see the provider’s health here, ask for the right to get /v1/status.</p>;
  }
  if (!data || problem) return null;
  const { status, reasons = [] } = data.health;
  const tone = { Healthy: "good", Degraded: "warn" }[status] ?? "bad";
  return (
    <section class="card">
      <span class={`badge ${tone}`}>{status}</span> Provider {data.provider}
      {reasons.length > 0 && (
        <ul>
          {reasons.map((reason) => (
            <li>{reason}</li>
          ))}
        </ul>
      )}
    </section>
  );
}

function Use({ tenant, resource }: { tenant: Tenant; resource: Resource }): JSX.Element | null {
  if (!tenant.usage) return null;
  const { used, limit } = tenant.usage[resource];
  if (limit === null) return <span class={used ? "" : "quiet"}>{amount(resource, used)}</span>;
  return (
    <>
      {amount(resource, used)} <span class="quiet">of {amount(resource, limit)}</span>
      <progress
        class={used >= limit ? "warn" : "good"}
        value={used}
        max={limit || 1}
        aria-label={`${resource} of ${tenant.name}`}
      />
    </>
  );
}

/** Each tenant after its parent, with its depth. One whose parent the viewer can't see stands at the top. */
function asTree(tenants: Tenant[]): [Tenant, number][] {
  const names = new Set(tenants.filter((tenant) => !tenant.doubt).map((tenant) => tenant.name));
  const children = new Map<string | null, Tenant[]>();
  for (const tenant of tenants) {
    const parent = tenant.parent !== null && names.has(tenant.parent) ? tenant.parent : null;
    children.set(parent, [...(children.get(parent) ?? []), tenant]);
  }
  const below = (parent: string | null, depth: number): [Tenant, number][] =>
    (children.get(parent) ?? []).flatMap((it): [Tenant, number][] => [
      [it, depth],
      ...below(it.name, depth + 1),
    ]);
  return below(null, 0);
}

function Tenants({ tenants }: Data): JSX.Element {
  return (
    <section class="card">
      <h2>Tenants</h2>
      <Table
        columns={["Tenant", "Workers", "CPU", "Memory", "GPUs", "Queued"]}
        rows={asTree(tenants)}
        identify={([tenant]) => tenant.name}
        empty="You may see no tenant. Ask your operator for the right to list tenants/workers."
      >
        {([tenant, depth]) => [
          <div style={{ paddingLeft: `${depth * 1.25}rem` }}>
            <a href={workersUrl({ tenant: tenant.name })}>{tenant.name}</a>
            {tenant.doubt && <p class="note bad">In doubt: {tenant.doubt}</p>}
            {tenant.notes.map((note) => (
              <p class="note quiet">{note}</p>
            ))}
          </div>,
          ...RESOURCES.map((resource) => <Use tenant={tenant} resource={resource} />),
          <span class={tenant.queued ? "" : "quiet"}>{count(tenant.queued)}</span>,
        ]}
      </Table>
    </section>
  );
}

function Failing({ failing }: Data): JSX.Element {
  return (
    <section class="card">
      <h2>Failing now</h2>
      <Table
        columns={["Reason", "Workers", "Tenants", "Latest"]}
        rows={failing}
        identify={(group) => group.reason}
        empty="No worker is stuck, and none has failed in the last hour."
      >
        {({ reason, count: workers, tenants, message }) => [
          <a class="badge bad" href={workersUrl({ reason })}>
            {reason}
          </a>,
          count(workers),
          tenants.slice(0, 5).join(", ") + (tenants.length > 5 ? ` and ${tenants.length - 5} more` : ""),
          <span class="brief">{message}</span>,
        ]}
      </Table>
    </section>
  );
}

function Queue({ queue, queued }: Data): JSX.Element {
  return (
    <section class="card">
      <h2>Queue</h2>
      <Table
        columns={["Worker", "Tenant", "Waited", "Why"]}
        rows={queue}
        identify={(job) => job.id}
        empty="No job waits."
      >
        {(job) => [
          <a class="name" href={workerUrl(job)}>
            {job.id.slice(0, 8)}
          </a>,
          job.tenant,
          age(job.since),
          job.message,
        ]}
      </Table>
      {queued > queue.length && (
        <a href={workersUrl({ reason: "Queued" })}>All {count(queued)} jobs that wait</a>
      )}
    </section>
  );
}

function Pools({ pools }: Data): JSX.Element {
  return (
    <section class="card">
      <h2>Pools</h2>
      <Table
        columns={["Pool", "Warm", "Starting", "Busy"]}
        rows={pools}
        identify={(pool) => pool.pool}
        empty="You can see no pool. A WorkerPool document makes one, and showing it takes the right to list tenants/pools."
      >
        {({ pool, warm, wanted, starting, busy, problem }) => [
          <>
            {pool}
            {problem && <p class="note bad">{problem}</p>}
          </>,
          `${warm} of ${wanted}`,
          starting,
          busy,
        ]}
      </Table>
    </section>
  );
}

export function Overview(): JSX.Element {
  return (
    <Loaded reply={useLive<Data>("/v1/overview")}>
      {(data) => (
        <>
          <ProviderHealth />
          <Failing {...data} />
          <Tenants {...data} />
          <Queue {...data} />
          <Pools {...data} />
        </>
      )}
    </Loaded>
  );
}

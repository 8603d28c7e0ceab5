import type { JSX } from "preact";
import { Loaded } from "../components/Loaded";
import { Table } from "../components/Table";
import { count, latency } from "../format";
import { workersUrl } from "../router";
import { useLive } from "../service";
import type { Calls, Plugin, PluginOverview, Rollout } from "../types";

function Differences({ comparison: { calls, differences } }: Rollout): JSX.Element {
  const total = Object.values(calls).reduce((sum, some) => sum + some, 0);
  return (
    <Table
      columns={["The shadow differs in", "Calls", "Example"]}
      rows={differences}
      identify={({ hook, what }) => hook + what}
      empty={`The shadow hasn’t differed in ${count(total)} calls.`}
    >
      {({ hook, what, count: times, example }) => [
        what,
        `${count(times)} of ${count(calls[hook] ?? times)}`,
        example,
      ]}
    </Table>
  );
}

function PluginCard({ plugin }: { plugin: Plugin }): JSX.Element {
  const { rollout } = plugin;
  const revisions: [string, string | null | undefined, string, Calls | null][] = [
    ["Serving", plugin.revision, "good", plugin.calls],
    [
      rollout?.phase ?? "",
      rollout?.candidate,
      rollout?.phase === "RolledBack" ? "bad" : "warn",
      plugin.candidateCalls,
    ],
    ["Previous", plugin.previous, "quiet", null],
  ];
  const troubles = [
    plugin.problem,
    rollout?.reason,
    ...Object.entries(plugin.cutOff).map(([tenant, why]) => `It is cut off for ${tenant}: ${why}`),
    ...Object.entries(plugin.refused).map(([tenant, why]) => `It breaks the limits of ${tenant}: ${why}`),
  ];
  return (
    <section class="card">
      <h2>{plugin.plugin}</h2>
      {troubles.map((trouble) => trouble && <p class="bad">{trouble}</p>)}
      {plugin.warning && <p class="warn">{plugin.warning}</p>}
      <Table
        columns={["Role", "Revision", "Calls", "Failures", "Mean time"]}
        rows={revisions.filter(([, revision]) => revision)}
        identify={([role]) => role}
        empty="No revision has loaded."
      >
        {([role, revision, tone, calls]) => [
          <span class={`badge ${tone}`}>{role}</span>,
          <a class="name" href={workersUrl({ plugin: `${plugin.plugin}@${revision}` })}>
            {revision}
          </a>,
          calls && count(calls.count),
          calls && <span class={calls.failures ? "bad" : ""}>{count(calls.failures)}</span>,
          calls?.count ? latency(calls.meanSeconds) : null,
        ]}
      </Table>
      {rollout?.phase === "Canary" && (
        <p>
          Of the canary’s workers, {count(rollout.good)} were good and {count(rollout.failed)} failed.
        </p>
      )}
      {rollout?.phase === "Shadow" && <Differences {...rollout} />}
    </section>
  );
}

export function Plugins(): JSX.Element {
  return (
    <Loaded reply={useLive<PluginOverview>("/v1/plugins")}>
      {({ plugins, audit }) => (
        <>
          <p class="quiet">
            {plugins.length === 0
              ? "No plugin applies to your tenants. A Plugin document adds one."
              : "Calls are those of the replica that answers, since it loaded the revision."}
          </p>
          {plugins.map((plugin) => (
            <PluginCard key={plugin.plugin} plugin={plugin} />
          ))}
          <section class="card">
            <h2>What enforcing would have done</h2>
            <Table
              columns={["Tenant", "Effect", "Cause", "Pods", "Latest"]}
              rows={audit}
              identify={({ tenant, effect, cause }) => [tenant, effect, cause].join()}
              empty="Nothing yet. Label a namespace hodei.io/admission=audit to find out without changing its pods."
            >
              {({ tenant, effect, cause, count: pods, example }) => [
                tenant,
                <span class={`badge ${effect === "Refused" ? "bad" : "quiet"}`}>{effect}</span>,
                cause,
                count(pods),
                example,
              ]}
            </Table>
          </section>
        </>
      )}
    </Loaded>
  );
}

import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { Loaded } from "../components/Loaded";
import { navigate } from "../router";
import { call, useLive, type Reply } from "../service";
import type { Change, Overview, Rendered } from "../types";

const EXAMPLE = "image: busybox:1.35\ncommand: [echo, hello]\n";
const REFUSALS = [400, 422, 424, 429];

function Diff({ changes }: { changes: Change[] }): JSX.Element {
  return (
    <pre tabIndex={0}>
      {changes.map(({ path, before, after }) => (
        <>
          {before !== null && <del>{`- ${path}: ${JSON.stringify(before)}\n`}</del>}
          {after !== null && <ins>{`+ ${path}: ${JSON.stringify(after)}\n`}</ins>}
        </>
      ))}
    </pre>
  );
}

function Answer({ reply }: { reply: Reply<Rendered> }): JSX.Element {
  if (reply.problem && REFUSALS.includes(reply.problem.status)) {
    return (
      <>
        <h2 class="bad">Refused</h2>
        <pre tabIndex={0}>{reply.problem.detail}</pre>
      </>
    );
  }
  return (
    <Loaded reply={reply}>
      {({ pod, changes, skipped, warnings = [] }) => (
        <>
          {[...skipped.map(({ plugin, message }) => `${plugin} was skipped: ${message}`), ...warnings].map(
            (warning) => (
              <p class="warn">{warning}</p>
            ),
          )}
          {changes.length === 0 && <p>It is allowed, and no plugin changes it.</p>}
          {[...new Set(changes.map((change) => change.plugin))].map((plugin) => (
            <>
              <h2>{plugin}</h2>
              <Diff changes={changes.filter((change) => change.plugin === plugin)} />
            </>
          ))}
          <details>
            <summary>The whole pod</summary>
            <pre tabIndex={0}>{JSON.stringify(pod, null, 2)}</pre>
          </details>
        </>
      )}
    </Loaded>
  );
}

export function TryIt({ query }: { query: URLSearchParams }): JSX.Element {
  const [text, setText] = useState(EXAMPLE);
  const [reply, setReply] = useState<Reply<Rendered> | null>(null);
  return (
    <Loaded reply={useLive<Overview>("/v1/overview", 30_000)}>
      {({ tenants }) => {
        const tenant = (tenants.find(({ name }) => name === query.get("tenant")) ?? tenants[0])?.name;
        if (!tenant) return <p class="quiet">You may see no tenant. Ask your operator for rights to one.</p>;
        const submit = (event: Event): void => {
          event.preventDefault();
          setReply({});
          void call<Rendered>(`/v1/tenants/${tenant}/preview`, { text }).then(setReply);
        };
        return (
          <div class="columns">
            <form class="card" onSubmit={submit}>
              <label>
                Tenant
                <select
                  value={tenant}
                  onInput={(event) => navigate(`/ui/try?tenant=${event.currentTarget.value}`, true)}
                >
                  {tenants.map(({ name }) => (
                    <option>{name}</option>
                  ))}
                </select>
              </label>
              <label>
                A request, a Pod or a Job, as YAML or JSON
                <textarea
                  rows={16}
                  spellcheck={false}
                  value={text}
                  onInput={(event) => setText(event.currentTarget.value)}
                  onKeyDown={(event) =>
                    event.key === "Enter" && (event.ctrlKey || event.metaKey) && submit(event)
                  }
                />
              </label>
              <button>Try it</button> <span class="quiet">or press Ctrl+Enter. Nothing is created.</span>
            </form>
            <section class="card" aria-live="polite">
              {reply ? (
                <Answer reply={reply} />
              ) : (
                <p class="quiet">Each plugin’s changes, or the refusal, will be here.</p>
              )}
            </section>
          </div>
        );
      }}
    </Loaded>
  );
}

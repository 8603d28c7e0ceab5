import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { Loaded } from "../components/Loaded";
import { WorkerTable } from "../components/WorkerTable";
import { count } from "../format";
import { navigate, workersUrl } from "../router";
import { useLive } from "../service";
import type { Worker } from "../types";

const PAGE = 50;
const STATES = ["Creating", "Connecting", "Ready", "Busy", "Draining", "Terminating", "Terminated"];
const FIELDS = [
  ["tenant", "Tenant", ""],
  ["reason", "Reason", "OutOfMemory"],
  ["plugin", "Plugin", ""],
  ["labelSelector", "Labels", "team=ml"],
] as const;

export function Workers({ query }: { query: URLSearchParams }): JSX.Element {
  const filter = Object.fromEntries(query);
  const offset = Number(filter.offset) || 0;
  const reply = useLive<{ items: Worker[]; total: number }>(
    `/v1/workers?${new URLSearchParams({ ...filter, limit: String(PAGE) })}`,
  );
  const search = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const focusSearch = (event: KeyboardEvent): void => {
      if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      search.current?.focus();
    };
    addEventListener("keydown", focusSearch);
    return () => removeEventListener("keydown", focusSearch);
  }, []);
  const change = (event: Event): void => {
    const fields = [...new FormData(event.currentTarget as HTMLFormElement)].filter(
      ([, value]) => value !== "",
    );
    navigate(workersUrl(Object.fromEntries(fields.map(([name, value]) => [name, String(value)]))), true);
  };
  const pageAt = (at: number): string => workersUrl({ ...filter, offset: String(at) });
  const empty =
    query.size > 0 ? (
      <>
        No worker matches. <a href="/ui/workers">Clear the filters</a>.
      </>
    ) : (
      <>
        There are no workers yet. Start one with <code>hodei-k8s run --image busybox -- echo hello</code>.
      </>
    );
  return (
    <>
      <form
        class="filters"
        role="search"
        hidden={reply.problem?.status === 401}
        onInput={change}
        onSubmit={(event) => event.preventDefault()}
      >
        <label class="wide">
          Search (press /)
          <input
            type="search"
            name="search"
            placeholder="An id, pod, node, label or message"
            value={filter.search ?? ""}
            ref={search}
          />
        </label>
        <label>
          State
          <select name="state" value={filter.state ?? ""}>
            <option value="">Any</option>
            {STATES.map((state) => (
              <option>{state}</option>
            ))}
          </select>
        </label>
        {FIELDS.map(([name, label, example]) => (
          <label>
            {label}
            <input name={name} placeholder={example} value={filter[name] ?? ""} />
          </label>
        ))}
      </form>
      <Loaded reply={reply}>
        {({ items, total }) => (
          <section class="card">
            <WorkerTable workers={items} empty={empty} />
            <nav class="pages" aria-label="Pages">
              {items.length > 0 && (
                <span class="quiet">
                  {count(offset + 1)} to {count(offset + items.length)} of {count(total)}, newest first
                </span>
              )}
              {offset > 0 && <a href={pageAt(Math.max(0, offset - PAGE))}>Newer</a>}
              {offset + PAGE < total && <a href={pageAt(offset + PAGE)}>Older</a>}
            </nav>
          </section>
        )}
      </Loaded>
    </>
  );
}

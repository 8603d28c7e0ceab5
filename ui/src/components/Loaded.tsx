import type { ComponentChildren, JSX } from "preact";
import { hasToken, setToken, type Reply } from "../service";
import type { Problem } from "../types";

function SignIn(): JSX.Element {
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    setToken(String(new FormData(event.target as HTMLFormElement).get("token")));
  };
  return (
    <form class="card sign-in" onSubmit={submit}>
      <h2>Sign in</h2>
      {hasToken() && (
        <p class="bad" role="alert">
          The cluster doesn’t accept your token. It may have expired, so get a new one.
        </p>
      )}
      <p>
        Paste a Kubernetes token, such as one from <code>kubectl create token ACCOUNT</code>. It stays in this
        tab, and you see the tenants that it has rights to.
      </p>
      <label>
        Token
        <input name="token" type="password" autocomplete="off" required ref={(input) => input?.focus()} />
      </label>
      <button>Sign in</button>
    </form>
  );
}

function Trouble({ problem, isStale }: { problem: Problem; isStale: boolean }): JSX.Element {
  const [title, advice] = {
    0: ["Disconnected", "The service doesn’t answer. Check that it runs and that your port-forward is open."],
    403: ["Forbidden", `${problem.detail}. Your cluster’s operator can grant that.`],
    404: ["Not found", `${problem.detail}.`],
  }[problem.status] ?? ["That didn’t work", `${problem.detail}.`];
  return (
    <p class="notice" role="alert">
      <strong>{title}.</strong> {advice} {problem.status === 0 && "The page keeps trying."}{" "}
      {isStale && "What you see may be out of date."}
    </p>
  );
}

/** Shows a reply's data, or what to do about its absence. */
export function Loaded<T>(props: { reply: Reply<T>; children: (data: T) => ComponentChildren }): JSX.Element {
  const { data, problem } = props.reply;
  if (problem?.status === 401) return <SignIn />;
  return (
    <>
      {problem && <Trouble problem={problem} isStale={data !== undefined} />}
      {data === undefined ? !problem && <p class="quiet">Loading…</p> : props.children(data)}
    </>
  );
}

import { render, type JSX } from "preact";
import { useUrl } from "./router";
import { hasToken, setToken } from "./service";
import { Overview } from "./views/Overview";
import { Plugins } from "./views/Plugins";
import { TryIt } from "./views/TryIt";
import { Worker } from "./views/Worker";
import { Workers } from "./views/Workers";

const SECTIONS = new Map([
  ["", "Overview"],
  ["workers", "Workers"],
  ["plugins", "Plugins"],
  ["try", "Try it"],
]);

function view([section, tenant, id]: string[], query: URLSearchParams): JSX.Element {
  if (section === "workers" && tenant && id) return <Worker key={id} tenant={tenant} id={id} />;
  if (section === "workers") return <Workers query={query} />;
  if (section === "plugins") return <Plugins />;
  if (section === "try") return <TryIt query={query} />;
  return section ? <p class="notice">There is no such page. Choose one above.</p> : <Overview />;
}

function App(): JSX.Element {
  const url = useUrl();
  const path = url.pathname.split("/").slice(2);
  const title = SECTIONS.get(path[0] ?? "") ?? "Not found";
  document.title = `${title} · hodei-k8s`;
  return (
    <>
      <header>
        <strong>hodei-k8s</strong>
        <nav aria-label="Sections">
          {[...SECTIONS].map(([section, name]) => (
            <a href={`/ui/${section}`} aria-current={name === title ? "page" : undefined}>
              {name}
            </a>
          ))}
        </nav>
        {hasToken() && <button onClick={() => setToken(null)}>Sign out</button>}
      </header>
      <main tabIndex={-1}>
        <h1>{title}</h1>
        {view(path, url.searchParams)}
      </main>
    </>
  );
}

render(<App />, document.body);

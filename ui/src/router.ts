// Each view and each filter is in the URL, so that it can be shared and gone back to.

import { useEffect, useState } from "preact/hooks";

export function navigate(url: string, replace = false): void {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

function followLink(event: MouseEvent): void {
  const link = event.target instanceof Element ? event.target.closest("a[href^='/ui/']") : null;
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  navigate(link.getAttribute("href") ?? "/ui/");
  scrollTo(0, 0);
  document.querySelector("main")?.focus({ preventScroll: true });
}

export function useUrl(): URL {
  const [url, setUrl] = useState(location.href);
  useEffect(() => {
    addEventListener("popstate", () => setUrl(location.href));
    addEventListener("click", followLink);
  }, []);
  return new URL(url);
}

export const workersUrl = (filter: Record<string, string>): string =>
  `/ui/workers?${new URLSearchParams(filter)}`;

export const workerUrl = ({ tenant, id }: { tenant: string; id: string }): string =>
  `/ui/workers/${tenant}/${id}`;

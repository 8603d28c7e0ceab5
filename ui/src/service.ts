// Calls the service with the viewer's token, which lasts only as long as the tab.

import { useEffect, useState } from "preact/hooks";
import type { Problem } from "./types";

const TOKEN = "token";
const TIME_LIMIT = 20_000;

export const hasToken = (): boolean => sessionStorage.getItem(TOKEN) !== null;

/** Signs in, or out. The page starts afresh, so that nothing of the last viewer's stays. */
export function setToken(token: string | null): void {
  // A terminal wraps a long token, and a header can hold only printable ASCII.
  if (token === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, token.replace(/^\s*Bearer\s/i, "").replace(/[^!-~]/g, ""));
  location.reload();
}

export type Reply<T> = { data?: T; problem?: Problem };

const DISCONNECTED: Problem = { status: 0, kind: "Disconnected", detail: "" };

export async function call<T>(path: string, body?: object): Promise<Reply<T>> {
  const token = sessionStorage.getItem(TOKEN);
  try {
    const response = await fetch(path, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      signal: AbortSignal.timeout(TIME_LIMIT),
    });
    const [type, text] = [response.headers.get("Content-Type"), await response.text()];
    if (type === "application/problem+json") return { problem: JSON.parse(text) as Problem };
    if (!response.ok) return { problem: DISCONNECTED };
    const json = type === "application/x-ndjson" ? `[${text.trim().replaceAll("\n", ",")}]` : text;
    return { data: JSON.parse(json) as T };
  } catch {
    return { problem: DISCONNECTED };
  }
}

/** Asks again and again while the tab is visible. What was last heard stays through an outage. */
export function useLive<T>(path: string, pause = 2000): Reply<T> {
  const [reply, setReply] = useState<Reply<T>>({});
  useEffect(() => {
    let [timer, isOver, isFirst] = [0, false, true];
    const ask = async (): Promise<void> => {
      if (isFirst || !document.hidden) {
        const next = await call<T>(path);
        if (isOver) return;
        const status = next.problem?.status;
        const isOutage = !isFirst && (status === 0 || status === 429 || status === 503);
        setReply((last) => (isOutage ? { ...last, ...next } : next));
        isFirst &&= next.problem !== undefined;
      }
      timer = setTimeout(ask, pause);
    };
    void ask();
    return () => {
      isOver = true;
      clearTimeout(timer);
    };
  }, [path, pause]);
  return reply;
}

import type { Resource } from "./types";

export function duration(seconds: number): string {
  const units = [
    ["d", 86400],
    ["h", 3600],
    ["m", 60],
  ] as const;
  const [unit, size] = units.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.max(0, Math.floor(seconds / size))}${unit}`;
}

export const age = (since: string, until: string | null = null): string =>
  duration(((until ? Date.parse(until) : Date.now()) - Date.parse(since)) / 1000);

export const count = (value: number): string => value.toLocaleString("en");

export function amount(resource: Resource, value: number): string {
  if (resource !== "memory" || value === 0) return count(value);
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, value)) / 10));
  return `${Number((value / 1024 ** power).toFixed(1))}${["", "Ki", "Mi", "Gi", "Ti"][power]}`;
}

export const latency = (seconds: number): string =>
  seconds < 0.001 ? `${Math.round(seconds * 1e6)} µs` : `${(seconds * 1000).toFixed(1)} ms`;

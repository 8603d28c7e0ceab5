// The parts of the service's replies that the page reads. /openapi.json describes them in full.

export interface Problem {
  status: number;
  kind: string;
  detail: string;
}

export interface Health {
  provider: string;
  health: { status: string; reasons?: string[] };
}

export type Resource = "workers" | "cpu" | "memory" | "gpus";

export interface Tenant {
  name: string;
  parent: string | null;
  usage: Record<Resource, { used: number; limit: number | null }> | null;
  queued: number;
  doubt: string | null;
  notes: string[];
}

export interface Pool {
  pool: string;
  wanted: number;
  warm: number;
  starting: number;
  busy: number;
  problem: string | null;
}

export interface Overview {
  tenants: Tenant[];
  queue: { id: string; tenant: string; since: string; message: string }[];
  queued: number;
  pools: Pool[];
  failing: { reason: string; count: number; tenants: string[]; message: string }[];
}

export interface LogEntry {
  message: string;
  partial?: boolean;
}

export interface Worker {
  id: string;
  tenant: string;
  pool: string | null;
  state: string;
  reason: string | null;
  message: string;
  exitCode?: number | null;
  result: string | null;
  resultTruncated?: boolean;
  namespace: string;
  pod: string;
  admitted: boolean;
  owner: string | null;
  hasPod: boolean;
  node: string | null;
  created: string;
  started: string | null;
  finished: string | null;
  resources: { cpuMillis: number; memoryBytes: number; gpus: number };
  attempt: number;
  labels: Record<string, string>;
  plugins: string[];
  lastLines: LogEntry[];
}

export interface WorkerHistory {
  worker: Worker;
  explanation: string;
  timeline: { at: string; message: string }[];
  earlierAttempts: Worker[];
}

export interface Calls {
  count: number;
  failures: number;
  meanSeconds: number;
}

export interface Rollout {
  candidate: string;
  phase: string;
  good: number;
  failed: number;
  reason: string | null;
  comparison: {
    calls: Record<string, number>;
    differences: { hook: string; what: string; count: number; example: string }[];
  };
}

export interface Plugin {
  plugin: string;
  revision: string | null;
  previous: string | null;
  problem: string | null;
  warning: string | null;
  rollout: Rollout | null;
  cutOff: Record<string, string>;
  refused: Record<string, string>;
  calls: Calls | null;
  candidateCalls: Calls | null;
}

export interface PluginOverview {
  plugins: Plugin[];
  audit: { tenant: string | null; effect: string; cause: string; count: number; example: string }[];
}

export interface Change {
  plugin: string;
  path: string;
  before: unknown;
  after: unknown;
}

export interface Rendered {
  pod: unknown;
  changes: Change[];
  skipped: { plugin: string; message: string }[];
  warnings?: string[];
}

// What the dashboard reads of a topology's live sample.

import type { Coded, Messages } from "../lib/messages";

export interface NodeSample extends Messages<"warnings"> {
  id: string;
  tasks: number;
  rows_in: number;
  rows_out: number;
  set_aside: Record<string, number>;
  port_rates: Record<string, number>;
  rows_out_rate: number;
  capacity: number;
  blocked: number;
  queue_depth: number;
  state_bytes: number;
  disk_bytes: number;
  /** Its parts, if it plans to several. */
  operators?: OperatorSample[];
}

export interface OperatorSample {
  id: string;
  kind: string;
  inputs: string[];
  rows_in: number;
  rows_out: number;
  state_entries: number;
  state_bytes: number;
  busy_nanos: number;
}

export interface PartitionSample {
  node: string;
  partition: number;
  offset: number;
  backlog: number | null;
  backlog_seconds: number;
  watermark: number | null;
  idle: boolean;
  holds_windows: boolean;
  held_back: boolean;
}

export interface DeadLetterCount {
  node: string;
  reason: string;
  count: number;
}

export interface TopologySample {
  name: string;
  started_at: number;
  paused: boolean;
  rows_in: number;
  rows_in_rate: number;
  rows_out_rate: number;
  set_aside: number;
  capacity: number;
  backlog: number | null;
  error: string | null;
  error_coded?: Coded;
  latency_p99_ms: number | null;
  event_delay_seconds: number | null;
  watermark: number | null;
  bottleneck: { cause: string; node: string; capacity: number; tasks: number; partition: number | null } | null;
  nodes: NodeSample[];
  partitions: PartitionSample[];
}

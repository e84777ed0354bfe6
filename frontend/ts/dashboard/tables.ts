// The live tables of partitions and nodes.

import { kindName } from "../graph/topology";
import { type Child, h } from "../lib/dom";
import { show } from "../lib/format";
import { t, translation } from "../lib/i18n";
import { badge } from "../lib/widgets";
import type { DeadLetterCount, NodeSample, OperatorSample, PartitionSample } from "./sample";

/** A heading's message, its cell, and whether that is a figure. */
type Columns<T> = [key: string, cell: (row: T) => Child, isNumber?: boolean][];

function table<T>(columns: Columns<T>, rows: T[]): HTMLElement {
  const head = columns.map(([key, , isNumber]) => h("th", { class: isNumber && "number" }, t(key)));
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      columns.map(([, cell, isNumber]) => h("td", { class: isNumber && "number" }, cell(row))),
    ),
  );
  return h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
}

export function partitionTable(partitions: PartitionSample[]): HTMLElement {
  const state = ({ holds_windows, idle, held_back }: PartitionSample): Child =>
    h(
      "div",
      { class: "row" },
      holds_windows && badge(t("partition-holds"), "info"),
      idle && badge(t("partition-idle")),
      held_back && badge(t("partition-held"), "warn"),
    );
  const columns: Columns<PartitionSample> = [
    ["partition", ({ node, partition }) => h("span", { class: "title" }, `${node} · ${partition}`)],
    ["offset", ({ offset }) => show("count", offset), true],
    ["backlog", ({ backlog }) => show("count", backlog), true],
    ["behind", ({ backlog_seconds }) => show("seconds", backlog_seconds), true],
    ["watermark", ({ watermark }) => show("time", watermark)],
    ["status", state],
  ];
  return table(columns, partitions);
}

export function nodeTable(nodes: NodeSample[], letters: DeadLetterCount[]): HTMLElement {
  const setAside = ({ id }: NodeSample): Child => {
    const reasons = letters.filter(({ node, count }) => node === id && count > 0);
    return reasons.length
      ? reasons.map(({ reason, count }) => [badge(`${t(`reason-${reason}`)} ${show("count", count)}`, "warn"), " "])
      : "0";
  };
  const columns: Columns<NodeSample> = [
    ["node", ({ id }) => h("span", { class: "title" }, id)],
    ["tasks", ({ tasks }) => String(tasks), true],
    ["chart-rows-in", ({ rows_in }) => show("count", rows_in), true],
    ["chart-rows-out", ({ rows_out }) => show("count", rows_out), true],
    ["chart-set-aside", setAside, true],
    ["chart-capacity", ({ capacity }) => show("share", capacity), true],
    ["chart-blocked", ({ blocked }) => show("share", blocked), true],
    ["chart-state-bytes", ({ state_bytes }) => show("bytes", state_bytes), true],
    ["chart-disk-bytes", ({ disk_bytes }) => show("bytes", disk_bytes), true],
  ];
  return table(columns, nodes);
}

/** The operators that a node plans to, each after those that it reads. */
export function operatorTable(node: string, operators: OperatorSample[]): HTMLElement {
  const short = (id: string): string => (id.startsWith(`${node}/`) ? id.slice(node.length + 1) : id);
  const busy = operators.reduce((sum, { busy_nanos }) => sum + busy_nanos, 0);
  const columns: Columns<OperatorSample> = [
    ["operator", ({ id }) => h("span", { class: "title" }, short(id))],
    ["type", ({ kind }) => translation(`operator-${kind}`) ?? kindName(kind)],
    ["operator-reads", ({ inputs }) => inputs.map(short).join(", ")],
    ["chart-rows-in", ({ rows_in }) => show("count", rows_in), true],
    ["chart-rows-out", ({ rows_out }) => show("count", rows_out), true],
    ["operator-work", ({ busy_nanos }) => show("share", busy && busy_nanos / busy), true],
    ["chart-state-entries", ({ state_entries }) => show("count", state_entries), true],
    ["chart-state-bytes", ({ state_bytes }) => show("bytes", state_bytes), true],
  ];
  return table(columns, operators);
}

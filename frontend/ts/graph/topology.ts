// A topology's nodes as a graph: who feeds whom, and how each kind of node looks.

import type { Options } from "../form/schema";
import { type Child, h } from "../lib/dom";
import { t, translation } from "../lib/i18n";
import { icon } from "../lib/widgets";

export interface TopologyNode extends Options {
  id: string;
  type: string;
}

export interface Link {
  from: string;
  /** The main port's name is empty. */
  port: string;
  to: string;
  /** Which of a join's inputs it is. */
  side?: Side;
}

export const SIDES = ["left", "right"] as const;
export type Side = (typeof SIDES)[number];

/** By node id, the tables that each `sql` node's query names, as the server has found them. */
export type Tables = ReadonlyMap<string, { inputs: string[] }>;

const ICONS: Record<string, string> = {
  source: "log-in",
  filter: "funnel",
  map: "square-function",
  split: "split",
  unnest: "list-tree",
  throttle: "gauge",
  window: "timer",
  top_n: "trophy",
  aggregate: "sigma",
  rank: "list-ordered",
  join: "merge",
  pattern: "footprints",
  sql: "file-code",
  dedup: "copy-minus",
  first_seen: "user-plus",
  lookup: "database",
  output: "log-out",
};

/** What its `input` lists. */
export function inputsOf(node: TopologyNode): string[] {
  return [node.input ?? []].flat().map(String);
}

/** How an `input` names a node's port. */
export function reference({ from, port }: Pick<Link, "from" | "port">): string {
  return port ? `${from}.${port}` : from;
}

/** The ports that a node reads. */
export function readBy(node: TopologyNode, tables: Tables): string[] {
  return [...new Set(node.type === "sql" ? (node.query ? tables.get(node.id)?.inputs : []) : inputsOf(node))];
}

/** The names of the ports by which rows enter a node. A single one has no name. */
export function entrancesOf({ type }: TopologyNode): string[] {
  return type === "source" ? [] : type === "join" ? [...SIDES] : [""];
}

export function linksOf(nodes: TopologyNode[], tables: Tables): Link[] {
  const ids = new Set(nodes.map((node) => node.id));
  return nodes
    .flatMap((node) =>
      readBy(node, tables).map((input, at): Link => {
        const [from = "", ...port] = input.split(".");
        return {
          from,
          port: port.join("."),
          to: node.id,
          side: node.type === "join" ? SIDES[Math.min(at, 1)] : undefined,
        };
      }),
    )
    .filter((link) => ids.has(link.from));
}

/** The ids of a node and of all that feed it, however far back. */
export function upstream(id: string, links: Link[]): Set<string> {
  const found = new Set([id]);
  for (const to of found) links.filter((link) => link.to === to).forEach((link) => found.add(link.from));
  return found;
}

export function kindName(type: string): string {
  return translation(`kind-${type}`) ?? type;
}

export function kindIcon(type: string): HTMLElement {
  return h("span", { class: "kind", "data-kind": type }, icon(ICONS[type] ?? "circle-alert"));
}

export function nodeHead(node: TopologyNode, ...extra: Child[]): HTMLElement {
  const names = h("div", {}, h("strong", { title: node.id }, node.id), h("small", {}, kindName(node.type)));
  return h("div", { class: "node-head" }, kindIcon(node.type), names, extra);
}

/** What a node does, in a few of its own words. */
export function summary(node: TopologyNode): string {
  const names = (value: unknown): string => (Array.isArray(value) ? value : Object.keys(value ?? {})).join(", ");
  const key = typeof node.key === "string" ? node.key : names(node.key);
  const sizes = [node.length, node.slide ?? node.step].filter(Boolean).join(" / ");
  const parts: Record<string, unknown[]> = {
    source: [node.stream ?? node.file],
    filter: [node.where],
    map: [names(node.set ?? node.keep)],
    split: [names(node.routes)],
    throttle: [node.rate && `${String(node.rate)}/s`],
    unnest: [node.of],
    window: [node.gap ? t("summary-gap", { gap: String(node.gap) }) : sizes, key],
    aggregate: [names(node.aggregates), key],
    rank: [node.n, [node.order_by].flat().join(", "), key],
    join: [node.on && (node.kind ?? "inner"), node.on],
    pattern: [Object.keys(node.steps ?? {}).join(" → "), node.within],
    sql: [
      String(node.query ?? "")
        .replace(/\s+/g, " ")
        .trim(),
    ],
    top_n: [node.n, node.by],
    lookup: [node.connection, key],
    output: [node.stream],
  };
  return (
    (new Map(Object.entries(parts)).get(node.type) ?? [key, node.within]).filter(Boolean).join(" · ") || t("node-unset")
  );
}

// A topology at a glance, redrawn with each second's sample.

import { Panel } from "../charts/metrics";
import type { TopologyNode } from "../graph/topology";
import { api, at } from "../lib/api";
import { fill, given, h } from "../lib/dom";
import { type Format, show } from "../lib/format";
import { t } from "../lib/i18n";
import { scroller } from "../lib/rows";
import { card } from "../lib/widgets";
import { every } from "../shell/islands";
import { isOnline, onLive } from "../shell/live";
import { diagnosis } from "./diagnosis";
import { Flow } from "./flow";
import type { DeadLetterCount, TopologySample } from "./sample";
import { nodeTable, operatorTable, partitionTable } from "./tables";

const GLANCE_SECONDS = 120;

const STATS: [key: string, Format, (sample: TopologySample) => number | null][] = [
  ["series-rows_in_rate", "rate", (sample) => sample.rows_in_rate],
  ["series-rows_out_rate", "rate", (sample) => sample.rows_out_rate],
  ["latency-p99", "milliseconds", (sample) => sample.latency_p99_ms],
  ["backlog", "short", (sample) => sample.backlog],
  ["chart-event-delay", "seconds", (sample) => sample.event_delay_seconds],
];

interface Setup {
  name: string;
  nodes: TopologyNode[];
  /** The ports that each node reads. */
  shapes: Record<string, { inputs: string[] }>;
  current: TopologySample | null;
  /** As the tab of dead letters counts them, across runs. Null on Flink, which keeps none. */
  letters: DeadLetterCount[] | null;
}

function lettersOfRun(sample: TopologySample | undefined): DeadLetterCount[] {
  return (sample?.nodes ?? []).flatMap(({ id, set_aside }) =>
    Object.entries(set_aside).map(([reason, count]) => ({ node: id, reason, count })),
  );
}

export function mount(root: HTMLElement, gone: AbortSignal): void {
  const { name, nodes, shapes, current, letters } = given<Setup>(root);
  const [setAside, since] = [h("dd"), h("small")];
  const stats = STATS.map(([key, format, read]) => ({ key, format, read, figure: h("dd") }));
  const [verdict, frame, partitions, counts] = [
    h("div", { class: "stack" }),
    h("div", { class: "graph" }),
    scroller(),
    scroller(),
  ];
  const partitionCard = card("partitions", partitions);
  const tables = h("div", { class: "stack" }, partitionCard, card("nodes", counts, since));
  fill(
    root,
    verdict,
    h(
      "dl",
      { class: "stats" },
      [...stats, { key: "chart-set-aside", figure: setAside }].map(({ key, figure }) =>
        h("div", { class: "card stat" }, h("dt", {}, t(key)), figure),
      ),
    ),
    h("section", { class: "card", "aria-label": t("graph") }, frame),
    new Panel({ kind: "topology", name }, "glance", GLANCE_SECONDS, gone).element,
    tables,
  );
  const flow = new Flow(frame, nodes, new Map(Object.entries(shapes)));

  // A card stays while its table is redrawn, so that it keeps its place in scrolling.
  const plans = new Map<string, HTMLElement>();
  const planOf = (node: string): HTMLElement => {
    const plan = plans.get(node) ?? scroller();
    const title = h("header", {}, h("h2", {}, t("operators-of", { node })));
    if (!plans.has(node)) tables.append(h("section", { class: "card", "data-plan": node }, title, plan));
    plans.set(node, plan);
    return plan;
  };

  let [shown, stored] = [current ?? undefined, letters];
  const draw = (sample: TopologySample | undefined): void => {
    shown = sample;
    const counted = stored ?? lettersOfRun(sample);
    setAside.textContent = show(
      "short",
      counted.reduce((sum, { count }) => sum + count, 0),
    );
    verdict.hidden = tables.hidden = !sample;
    flow.draw(sample);
    for (const { format, read, figure } of stats) {
      const value = sample && read(sample);
      // Latency exists only in a second with results; between those the last one stands.
      if (value !== null || !figure.textContent) figure.textContent = show(format, value);
    }
    if (!sample) return;
    partitionCard.hidden = !sample.partitions.length;
    fill(verdict, diagnosis(sample));
    fill(partitions, partitionTable(sample.partitions));
    fill(counts, nodeTable(sample.nodes, counted));
    since.textContent = t("rows-since", { time: show("time", sample.started_at) });
    for (const { id, operators } of sample.nodes) if (operators) fill(planOf(id), operatorTable(id, operators));
  };
  draw(shown);

  const recount = async (): Promise<void> => {
    stored = (await api<{ counts: DeadLetterCount[] }>("GET", at`/topologies/${name}/dead-letters?limit=0`)).counts;
    if (!shown) draw(undefined);
  };
  // The page's frame says it if the server is out of reach.
  if (letters) every(2, gone, () => isOnline() && recount().catch(() => undefined));

  let isRunning = true;
  onLive<{ topology: string; status: string }>(
    "status",
    ({ topology, status }) => {
      if (topology === name) isRunning = ["running", "inactive"].includes(status);
      if (!isRunning) draw(undefined);
    },
    gone,
  );
  onLive("reconnected", () => (isRunning = true), gone);
  onLive<{ topologies: TopologySample[] }>(
    "metrics",
    ({ topologies }) => {
      const sample = topologies.find((topology) => topology.name === name);
      if (sample && isRunning && !document.hidden) draw(sample);
    },
    gone,
  );
}

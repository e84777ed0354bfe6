// Draws a window's length, slide and lag on a time line, and says the same in a sentence.

import type { TopologyNode } from "../graph/topology";
import { type Child, h, svg } from "../lib/dom";
import { t } from "../lib/i18n";

const DAY = 86_400_000;
/** A month is drawn as thirty days. */
const UNITS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: DAY, w: 7 * DAY, mo: 30 * DAY };
const WIDTH = 314;
const LANE = 15;
const WINDOWS = 3;

export function milliseconds(text: unknown): number | undefined {
  const [, count, unit = ""] = /^(\d+) *(ms|s|m|h|d|w|mo)$/.exec(String(text).trim()) ?? [];
  return count === undefined ? undefined : Number(count) * (UNITS[unit] ?? 0);
}

function rows(text: unknown): number | undefined {
  return Number(/^(\d+) *rows?$/.exec(String(text).trim())?.[1]) || undefined;
}

export function timeline(node: TopologyNode, lagText: string): Child {
  if (milliseconds(node.gap)) {
    const words = { gap: String(node.gap), lag: lagText };
    return h(
      "figure",
      { class: "timeline" },
      h("figcaption", {}, `${t("timeline-session", words)} ${t("timeline-lag", words)}`),
    );
  }
  const slideText = node.step ?? node.slide ?? node.length;
  const inTime = Boolean(milliseconds(node.length) && milliseconds(slideText));
  const size = inTime ? milliseconds : rows;
  const words = { length: String(node.length), slide: String(slideText), lag: lagText };
  const kind = node.step ? "stepped" : slideText === node.length ? "tumbling" : "sliding";
  if (![node.length, slideText].every((text) => milliseconds(text) || rows(text))) return undefined;
  const sentence = `${t(`timeline-${kind}`, words)} ${t("timeline-lag", words)}`;
  // Rows against time have no common scale, so those are drawn as a sketch.
  const [length, slide] =
    size(node.length) && size(slideText) ? [size(node.length) ?? 0, size(slideText) ?? 0] : [3, 1];
  const [lag, grace] = inTime ? [milliseconds(lagText) ?? 0, milliseconds(node.allowed_lateness) ?? 0] : [0, 0];
  const spans = Array.from({ length: WINDOWS }, (_, index): [number, number] =>
    node.step
      ? [0, index === WINDOWS - 1 ? length : Math.min(length, (index + 1) * slide)]
      : [index * slide, index * slide + length],
  );
  const scale = (WIDTH - 2) / (Math.max(...spans.map(([, end]) => end)) + lag + grace);
  const bar = (style: string, lane: number, from: number, size: number): Child =>
    size > 0 &&
    svg("rect", {
      class: style,
      x: from * scale,
      y: 18 + lane * LANE,
      width: Math.max(2, size * scale - 1),
      height: 10,
      rx: 2,
    });
  const bars = spans.map(([start, end], lane) => [
    bar("span", lane, start, end - start),
    bar("lag", lane, end, lag),
    bar("grace", lane, end + lag, grace),
  ]);
  const base = 22 + WINDOWS * LANE;
  const measure = (size: number, y: number, text: string, textY: number): Child => [
    svg("path", { class: "axis", fill: "none", d: `M0.5 ${y - 3}v6m0 -3H${size * scale}m0 -3v6` }),
    svg("text", { x: 4, y: textY }, text),
  ];
  const picture = svg(
    "svg",
    { viewBox: `0 -2 ${WIDTH} ${base + 18}`, "aria-hidden": "true" },
    measure(length, 12, t("timeline-length", words), 8),
    bars,
    measure(slide, base - 2, t(node.step ? "timeline-step" : "timeline-slide", words), base + 12),
    lag > 0 && [
      svg("rect", { class: "lag", x: WIDTH - 9, y: base + 4, width: 8, height: 8, rx: 2 }),
      svg("text", { x: WIDTH - 13, y: base + 12, "text-anchor": "end" }, t("timeline-wait", words)),
    ],
  );
  return h("figure", { class: "timeline" }, picture, h("figcaption", {}, sentence));
}

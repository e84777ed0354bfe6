// Keeps a page current: htmx asks the server for it again and changes only what differs, so that
// focus, scroll and islands stay as they are.

import htmx from "htmx.org";
import { debounce, find } from "../lib/dom";
import type { Value } from "./figures";
import { isOnline, onLive } from "./live";

Object.assign(htmx.config, {
  history: false,
  noSwap: [204, 304, "4xx", "5xx"],
  morphSkip: "[data-island]",
  morphSkipChildren: "weir-value, weir-sparkline, weir-traffic",
  morphIgnore: ["data-htmx-powered", "aria-busy", "open", "hidden"],
});

export async function refresh(): Promise<void> {
  await htmx.ajax("GET", location.href, { source: "#page", target: "#page", select: "#page", swap: "outerMorph" });
}

/** The page names the live events that concern it, and may ask to be refreshed every few seconds too. */
export function keepFresh(): void {
  setInterval(() => document.querySelectorAll<Value>("weir-value[as=ago]").forEach((age) => age.draw()), 1000);
  const { on = "", every } = find("#page").dataset;
  if (!on && !every) return;
  const soon = debounce(150, refresh);
  // Whatever happened between the page's rendering and the socket's opening has been missed.
  for (const type of [...on.split(" "), "connected"]) onLive(type, soon);
  if (every) setInterval(() => isOnline() && !document.hidden && soon(), Number(every) * 1000);
}

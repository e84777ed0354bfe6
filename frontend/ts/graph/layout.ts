// Arranges a graph from left to right.

import dagre from "@dagrejs/dagre";
import type { Link } from "./topology";

export interface Point {
  x: number;
  y: number;
}

export interface Spacing {
  width: number;
  height: number;
  /** Between one column of nodes and the next. */
  gap: number;
}

const ROW_GAP = 32;

/** The top left corner of each node. Those that are `pinned` stay, and the others make way for them. */
export function layout(
  ids: string[],
  links: Link[],
  { width, height, gap }: Spacing,
  pinned: Map<string, Point>,
): Map<string, Point> {
  // Dagre keeps nodes in plain objects, where a user's `constructor` would not be safe as a name.
  const key = (id: string): string => `node ${id}`;
  const graph = new dagre.graphlib.Graph().setGraph({ rankdir: "LR", nodesep: ROW_GAP, ranksep: gap });
  for (const id of ids) graph.setNode(key(id), { width, height });
  for (const link of links) graph.setEdge(key(link.from), key(link.to), {});
  // A join's left input lies above its right one, so that their links do not cross.
  const constraints = links.flatMap((left) => {
    const right = links.find(({ to, side }) => to === left.to && side === "right");
    return left.side === "left" && right && right.from !== left.from
      ? [{ left: key(left.from), right: key(right.from) }]
      : [];
  });
  dagre.layout(graph, { constraints });
  const placed = new Map([...pinned].filter(([id]) => ids.includes(id)));
  const isTaken = ({ x, y }: Point): boolean =>
    [...placed.values()].some((other) => Math.abs(other.x - x) < width && Math.abs(other.y - y) < height);
  for (const id of ids.filter((id) => !pinned.has(id))) {
    const centre = graph.node(key(id)) as Point;
    const corner = { x: centre.x - width / 2, y: centre.y - height / 2 };
    while (isTaken(corner)) corner.y += height + ROW_GAP;
    placed.set(id, corner);
  }
  return placed;
}

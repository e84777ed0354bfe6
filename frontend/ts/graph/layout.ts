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

/** The top left corner of each node. */
export function layout(ids: string[], links: Link[], { width, height, gap }: Spacing): Map<string, Point> {
  // Dagre keeps nodes in plain objects, where a user's `constructor` would not be safe as a name.
  const key = (id: string): string => `node ${id}`;
  const graph = new dagre.graphlib.Graph().setGraph({ rankdir: "LR", nodesep: 32, ranksep: gap });
  for (const id of ids) graph.setNode(key(id), { width, height });
  for (const link of links) graph.setEdge(key(link.from), key(link.to), {});
  dagre.layout(graph);
  return new Map(
    ids.map((id) => {
      const { x, y } = graph.node(key(id)) as Point;
      return [id, { x: x - width / 2, y: y - height / 2 }];
    }),
  );
}

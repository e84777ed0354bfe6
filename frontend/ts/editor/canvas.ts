// The canvas: it draws the document, and turns each gesture and key into an edit of it.

import type { Edge } from "@antv/x6";
import type { Point } from "../graph/layout";
import {
  type Link,
  SIDES,
  type TopologyNode,
  entrancesOf,
  nodeHead,
  reference,
  summary,
  upstream,
} from "../graph/topology";
import { GraphView, WIRE } from "../graph/view";
import type { Problem } from "../lib/api";
import { toast } from "../lib/dialog";
import { fill, h } from "../lib/dom";
import { t } from "../lib/i18n";
import { badge, describe } from "../lib/widgets";
import { selectAll } from "./edit";
import { DRAGGED_KIND, addNode } from "./palette";
import type { Session } from "./session";

const SPACING = { width: 172, height: 76, gap: 64 };
const ARROWS: Record<string, [number, number]> = {
  ArrowLeft: [-12, 0],
  ArrowRight: [12, 0],
  ArrowUp: [0, -12],
  ArrowDown: [0, 12],
};

export class Canvas {
  private readonly view: GraphView;
  private readonly painted = new WeakMap<HTMLElement, string>();
  private structure = "";

  constructor(
    frame: HTMLElement,
    private readonly session: Session,
  ) {
    this.view = new GraphView(frame, SPACING, {
      highlighting: { magnetAvailable: { name: "className", args: { className: "available" } } },
      connecting: {
        snap: { radius: 48 },
        highlight: true,
        allowBlank: false,
        allowNode: false,
        connectionPoint: "anchor",
        createEdge: (): Edge => this.view.graph.createEdge(WIRE),
        validateConnection: ({ sourceCell, targetCell, targetPort }) =>
          targetPort?.split(" ")[0] === "in" &&
          !upstream(sourceCell?.getData<string>() ?? "", this.session.links).has(targetCell?.getData<string>() ?? ""),
      },
    });
    this.listen(frame);
    session.document.onChange(() => this.draw());
    session.on("validation", () => this.draw());
    session.on("selection", () => this.paint());
    session.on("preview", () => this.paint());
    this.draw();
    this.view.fit();
  }

  private pin(id: string, point: Point): void {
    this.session.positions.set(id, point);
    this.session.announce("workspace");
  }

  private listen(frame: HTMLElement): void {
    const { graph } = this.view;
    const { session } = this;
    graph.on("node:click", ({ node }) => this.view.face(node.getData<string>()).focus({ preventScroll: true }));
    // If the canvas shifts while a node is pressed, the click ends beside that node. It must not undo the selection.
    let isNodePressed = false;
    graph.on("node:mousedown", ({ node }) => {
      isNodePressed = true;
      session.select(node.getData<string>());
    });
    graph.on("blank:mousedown", () => (isNodePressed = false));
    graph.on("blank:click", () => isNodePressed || session.select(undefined));
    graph.on("node:moved", ({ node }) => this.pin(node.getData<string>(), node.getPosition()));
    graph.on("edge:connected", ({ edge }) => {
      const [from, to] = [edge.getSourceCell()?.getData<string>() ?? "", edge.getTargetCell()?.getData<string>() ?? ""];
      const port = edge.getSourcePortId()?.slice("out ".length) ?? "";
      const side = SIDES.find((side) => edge.getTargetPortId() === `in ${side}`);
      edge.remove();
      this.connect({ from, port, to, side });
    });
    graph.on("edge:mouseenter", ({ edge }) => {
      const link = edge.getData<Link | undefined>();
      if (!link || session.document.node(link.to)?.type === "sql") return;
      const onClick = (): void => session.document.edit((edit) => edit.disconnect(link));
      edge.addTools({ name: "button-remove", args: { distance: "50%", onClick } });
    });
    graph.on("edge:mouseleave", ({ edge }) => edge.removeTools());
    frame.ondragover = (event) => event.preventDefault();
    frame.ondrop = (event) => {
      const type = event.dataTransfer?.getData(DRAGGED_KIND);
      if (!type) return;
      const { x, y } = graph.clientToLocal(event.clientX, event.clientY);
      for (const node of graph.getNodes()) this.session.positions.set(node.getData<string>(), node.getPosition());
      this.session.positions.set(session.document.freeId(type), {
        x: x - SPACING.width / 2,
        y: y - SPACING.height / 2,
      });
      addNode(session, type, undefined);
    };
  }

  /** A `sql` node reads what its query names, so a link can only begin that. */
  private connect(link: Link): void {
    const { document } = this.session;
    const node = document.node(link.to);
    if (node?.type !== "sql") document.edit((edit) => edit.connect(link));
    else if (!node.query) document.edit((edit) => edit.set(node.id, "query", selectAll(reference(link))));
    else toast("info", t("name-in-query", { table: reference(link) }));
  }

  private makeFace(id: string): HTMLElement {
    const onkeydown = (event: KeyboardEvent): void => {
      const [node, cell, arrow] = [this.session.document.node(id), this.view.node(id), ARROWS[event.key]];
      if (!node || !cell) return;
      if (arrow) this.pin(id, cell.translate(...arrow).getPosition());
      else if (["Delete", "Backspace"].includes(event.key)) this.remove(node);
      else if (["Enter", " "].includes(event.key)) this.open(id);
      else return;
      event.preventDefault();
    };
    return h("div", { class: "node", role: "button", tabindex: 0, "data-node": id, onkeydown });
  }

  /** Focus goes to the node before it, so that the keyboard keeps its place. */
  private remove(node: TopologyNode): void {
    const before = this.session.links.find((link) => link.to === node.id)?.from;
    this.session.remove(node);
    this.view.face(before ?? this.session.document.nodes[0]?.id ?? "").focus();
  }

  private open(id: string): void {
    this.session.select(id);
    document.querySelector<HTMLElement>(".inspector input")?.focus();
  }

  private draw(): void {
    const { nodes, options } = this.session.document;
    if (!options) return;
    const links = this.session.links;
    const drawn = nodes.map((node) => ({
      id: node.id,
      entrances: entrancesOf(node),
      ports: this.session.ports(node),
    }));
    this.view.draw(drawn, links, (id) => this.makeFace(id));
    this.paint();
    const structure = JSON.stringify([nodes.map(({ id }) => id), links]);
    if (structure === this.structure) return;
    this.structure = structure;
    this.view.arrange(links, this.session.positions);
    if (!this.session.positions.size) this.view.fit();
  }

  private paint(): void {
    for (const node of this.session.document.nodes) this.paintNode(node);
  }

  private paintNode(node: TopologyNode): void {
    const face = this.view.face(node.id);
    const own = (all: Problem[]): Problem[] => all.filter((problem) => problem.node === node.id);
    const tone = own(this.session.problems).length ? "bad" : "warn";
    const problems = own(tone === "bad" ? this.session.problems : this.session.warnings);
    const rows = this.session.preview?.nodes[node.id]?.total;
    face.ariaPressed = String(node.id === this.session.selected);
    // Only what has changed is redrawn: it is quicker, and a face redrawn under the pointer loses its click.
    const painted = JSON.stringify([node.type, summary(node), problems, rows]);
    if (painted === this.painted.get(face)) return;
    this.painted.set(face, painted);
    const mark = problems.length ? badge(String(problems.length), tone) : rows !== undefined && badge(String(rows));
    face.title = problems.length
      ? problems.map(describe).join("\n")
      : rows === undefined
        ? ""
        : t("row-count", { count: rows });
    if (problems.length) face.dataset.tone = tone;
    else delete face.dataset.tone;
    fill(face, nodeHead(node, mark), h("span", { class: "node-summary" }, summary(node)));
  }

  /** Gives every node back to the automatic layout. */
  tidy(): void {
    this.session.positions.clear();
    this.session.announce("workspace");
    this.view.arrange(this.session.links);
    this.view.fit();
  }
}

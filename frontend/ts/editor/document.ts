// The one document behind the canvas, the forms and the YAML view. Its text is the truth: every edit
// goes through a YAML tree that keeps comments and order, and undo goes back to an earlier text.

import {
  Document,
  type YAMLMap,
  type YAMLSeq,
  isCollection,
  isMap,
  isNode,
  isScalar,
  isSeq,
  parseDocument,
  visit,
} from "yaml";
import { freeName } from "../form/known";
import { type Options, isOptions } from "../form/schema";
import { type Link, type TopologyNode, inputsOf, reference } from "../graph/topology";

/** Who made a change. A view does not redraw for its own. */
export type Origin = "form" | "yaml" | "other";

const MAX_UNDO_STEPS = 200;
const TYPING_PAUSE_MILLISECONDS = 1000;
const STYLE = { lineWidth: 0, flowCollectionPadding: false };

export function parse(text: string): Document {
  return parseDocument(text, { intAsBigInt: true, merge: true });
}

function read(tree: Document): Options | undefined {
  try {
    const value: unknown = tree.errors.length ? undefined : tree.toJS();
    return isOptions(value) ? value : undefined;
  } catch {
    return undefined; // An alias without its anchor, which validation will name.
  }
}

/** A document that was saved as JSON is easier to edit as YAML. */
export function asYaml(text: string): string {
  return text.trimStart().startsWith("{")
    ? new Document(read(parse(text))).toString(STYLE)
    : text.replaceAll("\r\n", "\n");
}

/** Lists of names and a field's details stand on one line, as people write them. */
function styled(tree: Document, value: unknown, depth: number): unknown {
  const node = tree.createNode(value, { aliasDuplicateObjects: false });
  visit(node, (_, child, path) => {
    const level = depth + path.filter(isCollection).length;
    if (isSeq(child) || (isMap(child) && level > 1)) child.flow = true;
  });
  return node;
}

function assign(tree: Document, owner: YAMLMap, option: string, value: unknown): void {
  if (value === undefined) return void owner.delete(option);
  const [before, after] = [owner.get(option, true), styled(tree, value, 1)];
  if (isNode(before) && isNode(after)) after.comment = before.comment;
  owner.set(option, after);
}

export class TopologyDocument {
  text = "";
  /** Absent while the text is no YAML mapping. */
  options: Options | undefined;
  nodes: TopologyNode[] = [];
  private readonly past: string[] = [];
  private future: string[] = [];
  private typing = { where: "", at: 0 };
  private readonly listeners: ((origin: Origin) => void)[] = [];

  constructor(text: string) {
    this.load(text, "other");
  }

  get name(): string {
    return String(this.options?.name ?? "");
  }

  get project(): string {
    return String(this.options?.project ?? "default");
  }

  get canUndo(): boolean {
    return this.past.length > 0;
  }

  get canRedo(): boolean {
    return this.future.length > 0;
  }

  node(id: string | undefined): TopologyNode | undefined {
    return this.nodes.find((node) => node.id === id);
  }

  onChange(listener: (origin: Origin) => void): void {
    this.listeners.push(listener);
  }

  private load(text: string, origin: Origin): void {
    this.text = text;
    this.options = read(parse(text));
    const listed = [this.options?.nodes]
      .flat()
      .filter(isOptions)
      .filter((node) => typeof node.id === "string");
    const nodes = listed.map((node) => ({ ...node, id: String(node.id), type: String(node.type ?? "?") }));
    this.nodes = nodes.filter((node, index) => nodes.findIndex(({ id }) => id === node.id) === index);
    for (const listener of this.listeners) listener(origin);
  }

  /** Keystrokes in one place, without a pause, are one step to undo. */
  replace(text: string, origin: Origin, where = ""): void {
    if (text === this.text) return;
    const goesOn = where && where === this.typing.where && Date.now() - this.typing.at < TYPING_PAUSE_MILLISECONDS;
    if (!goesOn) this.past.push(this.text);
    if (this.past.length > MAX_UNDO_STEPS) this.past.shift();
    this.typing = { where, at: Date.now() };
    this.future = [];
    this.load(text, origin);
  }

  private step(from: string[], to: string[]): void {
    const text = from.pop();
    if (text === undefined) return;
    to.push(this.text);
    this.typing.where = "";
    this.load(text, "other");
  }

  undo(): void {
    this.step(this.past, this.future);
  }

  redo(): void {
    this.step(this.future, this.past);
  }

  /** Makes all that `change` does one step. */
  edit(change: (edit: Edit) => void, origin: Origin = "other", where = ""): void {
    if (!this.options) return;
    const tree = parse(this.text);
    change(new Edit(tree, this.nodes));
    this.replace(tree.toString(STYLE), origin, where);
  }

  freeId(wanted: string): string {
    return freeName(
      wanted,
      "_",
      this.nodes.map(({ id }) => id),
    );
  }
}

export class Edit {
  constructor(
    private readonly tree: Document,
    private readonly before: TopologyNode[],
  ) {}

  private get list(): YAMLSeq {
    if (!isSeq(this.tree.get("nodes"))) this.tree.set("nodes", this.tree.createNode([]));
    return this.tree.get("nodes") as YAMLSeq;
  }

  private find(id: string): YAMLMap | undefined {
    return this.list.items.filter(isMap).find((node) => node.get("id") === id);
  }

  /** Sets or clears an option of a node, or without `id` of the whole topology. */
  set(id: string | undefined, option: string, value: unknown): void {
    const owner = id === undefined ? (this.tree.contents as YAMLMap) : this.find(id);
    if (owner) assign(this.tree, owner, option, value);
    // The settings stay above the nodes, and a node's input beside its name.
    const rank = (key: unknown): number =>
      ({ id: -3, type: -2, input: -1, nodes: 1 })[String(isScalar(key) ? key.value : key)] ?? 0;
    if (id === undefined || option === "input") owner?.items.sort((a, b) => rank(a.key) - rank(b.key));
  }

  setInputs(id: string, inputs: string[]): void {
    this.set(id, "input", inputs.length > 1 ? inputs : inputs[0]);
  }

  add(node: TopologyNode): void {
    this.list.flow = false;
    this.list.add(styled(this.tree, node, 0));
  }

  private rewire(change: (inputs: string[], id: string) => string[]): void {
    for (const node of this.before) {
      const inputs = [...new Set(change(inputsOf(node), node.id))];
      if (inputs.join() !== inputsOf(node).join()) this.setInputs(node.id, inputs);
    }
  }

  connect(link: Link): void {
    this.rewire((inputs, id) => (id === link.to ? [...inputs, reference(link)] : inputs));
  }

  disconnect(link: Link): void {
    this.rewire((inputs, id) => inputs.filter((input) => id !== link.to || input !== reference(link)));
  }

  /** Whatever read `from` now reads `to`. */
  redirect(from: string, to: string): void {
    this.rewire((inputs) => inputs.map((input) => (input === from ? to : input)));
  }

  rename(id: string, to: string): void {
    this.rewire((inputs) => inputs.map((input) => (input.split(".")[0] === id ? to + input.slice(id.length) : input)));
    this.set(id, "id", to);
  }

  /** Closes the gap: the node's readers take its inputs. */
  remove(node: TopologyNode): void {
    this.rewire((inputs) =>
      inputs.flatMap((input) => (input === node.id ? inputsOf(node) : input.startsWith(`${node.id}.`) ? [] : input)),
    );
    this.list.items = this.list.items.filter((item) => item !== this.find(node.id));
  }
}

// What the editor's views share: the document, the selection, samples, and the server's verdict on them.

import { type Known, freeName, namesIn } from "../form/known";
import type { Schema } from "../form/schema";
import { type TopologyNode, inputsOf } from "../graph/topology";
import { type Problem, Refusal, api, newestOnly } from "../lib/api";
import { debounce } from "../lib/dom";
import type { Column, Row } from "../lib/rows";
import { TopologyDocument, asYaml } from "./document";

/** What the page hands to the editor. */
export interface Setup {
  text: string;
  /** The version that `text` is; 0 for a topology that is not saved yet. */
  version: number;
  can_edit: boolean;
  kinds: Record<string, Schema>;
  settings: Schema;
  wiring: Schema;
  functions: string[];
  known: Known;
}

interface Shape {
  input: Column[];
  columns: Column[];
  ports: string[];
}

export interface Preview {
  problems: Problem[];
  nodes: Record<string, { columns: Column[]; rows: Row[]; total: number }>;
  dead_letters: Row[];
  warnings: string[];
}

type Change = "selection" | "validation" | "preview";

export class Session {
  readonly document: TopologyDocument;
  /** Pasted lines, by source id. A source without any is sampled from its stream. */
  readonly samples = new Map<string, string>();
  selected: string | undefined;
  problems: Problem[] = [];
  preview: Preview | undefined;
  /** A node keeps its last good shape while it has a problem, so that completion works as one types. */
  private readonly shapes = new Map<string, Shape>();
  private readonly events = new EventTarget();
  private readonly validation = newestOnly();
  private readonly previewing = newestOnly();

  constructor(readonly setup: Setup) {
    this.document = new TopologyDocument(setup.version ? asYaml(setup.text) : adopted(setup.text, setup.known));
    this.document.onChange(debounce(150, () => this.validate()));
    this.document.onChange(debounce(350, () => this.runPreview()));
    this.document.onChange(() => {
      if (this.selected !== undefined && !this.document.node(this.selected)) this.select(undefined);
    });
  }

  on(change: Change, listener: () => void): void {
    this.events.addEventListener(change, listener);
  }

  private announce(change: Change): void {
    this.events.dispatchEvent(new Event(change));
  }

  select(id: string | undefined): void {
    if (id === this.selected) return;
    this.selected = id;
    this.announce("selection");
  }

  ports(node: TopologyNode): string[] {
    // The server names ports only for a node without problems, and one that is being drawn often has some.
    if (node.type === "split") return [...new Set([...Object.keys(node.routes ?? {}), "rest"])];
    return node.type === "output" ? [] : (this.shapes.get(node.id)?.ports ?? [""]);
  }

  /** The columns that a node's options may name. */
  columns(node: TopologyNode): Column[] {
    const feeding = this.shapes.get(inputsOf(node)[0]?.split(".")[0] ?? "");
    const fields = Object.keys(node.type === "source" ? (node.fields ?? {}) : {}).map((name) => ({ name }));
    const columns = [...fields, ...(feeding?.columns ?? []), ...(this.shapes.get(node.id)?.input ?? [])];
    return [...new Map(columns.map((column) => [column.name, column])).values()];
  }

  async validate(): Promise<void> {
    const call = api<{ problems: Problem[]; nodes: Record<string, Shape> }>("POST", "/validate", this.document.text);
    const answer = await this.validation(call.catch((error: unknown) => ({ problems: asProblems(error), nodes: {} })));
    if (!answer) return;
    this.problems = answer.problems;
    for (const [id, shape] of Object.entries<Shape>(answer.nodes)) this.shapes.set(id, shape);
    this.announce("validation");
  }

  async runPreview(): Promise<void> {
    if (!this.document.nodes.length || !this.setup.can_edit) return;
    const samples = Object.fromEntries([...this.samples].filter(([id]) => this.document.node(id)));
    const call = api<Preview>("POST", "/preview", { topology: this.document.text, samples }, { exact: true });
    const refused = (error: unknown): Preview => ({
      problems: asProblems(error),
      nodes: {},
      dead_letters: [],
      warnings: [],
    });
    const answer = await this.previewing(call.catch(refused));
    if (!answer) return;
    this.preview = answer;
    this.announce("preview");
  }
}

/** A template as a new topology: with a name that is free, in a project that the user may edit. */
function adopted(text: string, { topologies, projects }: Known): string {
  const template = new TopologyDocument(text);
  const [name, project] = [freeName(template.name, "-", namesIn(topologies)), template.project];
  template.edit((edit) => {
    edit.set(undefined, "name", name);
    if (!projects.includes(project))
      edit.set(undefined, "project", projects.includes("default") ? undefined : projects[0]);
  });
  return template.text;
}

function asProblems(error: unknown): Problem[] {
  if (!(error instanceof Refusal)) throw error;
  return error.problems.length ? error.problems : [{ message: error.message, remedy: "" }];
}

// Puts the editor together, and saves and deploys what it holds.

import { deploy } from "../dialogs/lifecycle";
import { Refusal, api, at } from "../lib/api";
import { ask, attempt, toast } from "../lib/dialog";
import { fill, find, given, h } from "../lib/dom";
import { t } from "../lib/i18n";
import { send } from "../lib/streams";
import { badge, button, checkbox, empty, icon, iconButton, notice, segments } from "../lib/widgets";
import { Canvas } from "./canvas";
import { Inspector } from "./inspector";
import { palette } from "./palette";
import { Results } from "./results";
import { sampleDialog } from "./sample";
import { Session, type Setup } from "./session";
import { yamlView } from "./yaml";

class Editor {
  private readonly session: Session;
  private readonly results: Results;
  private savedText: string;
  private savedName: string;
  private readonly title = h("div", { class: "row" });
  private readonly undo = iconButton("undo-2", t("undo"), () => this.session.document.undo());
  private readonly redo = iconButton("redo-2", t("redo"), () => this.session.document.redo());
  private readonly saveButton = button(t("save"), () => attempt(this.saveButton, () => this.save()), "", "save");
  private readonly deployButton = button(
    t("deploy"),
    () => attempt(this.deployButton, () => this.deploy()),
    "primary",
    "rocket",
  );
  private readonly unreadable = notice("bad", t("yaml-unreadable"));
  private readonly welcome: HTMLElement;

  constructor(root: HTMLElement) {
    const session = (this.session = new Session(given<Setup>(root)));
    this.savedText = session.document.text;
    this.savedName = session.document.name;
    this.welcome = empty(
      "workflow",
      "canvas-empty",
      button(t("sample-open"), () => sampleDialog(session), "primary", "sparkles"),
    );
    const [graph, text] = [h("div", { class: "graph" }), h("div", { class: "yaml", hidden: true })];
    const hint = h("small", { class: "stage-hint" }, t("canvas-hint"));
    const views = segments(
      [
        ["canvas", [icon("workflow"), t("canvas")]],
        ["yaml", [icon("code"), "YAML"]],
      ],
      "canvas",
      (view) => {
        text.hidden = view === "canvas";
        graph.hidden = hint.hidden = view === "yaml";
        this.update();
      },
    );
    const tidy = iconButton("wand-sparkles", t("auto-layout"), () => canvas.tidy());
    const actions = h(
      "div",
      { class: "row push" },
      session.setup.can_edit ? [this.saveButton, this.deployButton] : badge(t("read-only")),
    );
    fill(
      root,
      h("div", { class: "editor-bar row" }, this.title, views, this.undo, this.redo, tidy, actions),
      h("section", { class: "palette", "aria-label": t("palette") }),
      h("section", { class: "stage", "aria-label": t("canvas") }, graph, hint, text, this.welcome, this.unreadable),
      h("section", { class: "inspector", "aria-label": t("inspector") }),
      h("section", { class: "results", "aria-label": t("preview") }),
    );
    const canvas = new Canvas(graph, session);
    palette(find(".palette"), session);
    yamlView(text, session);
    new Inspector(find(".inspector"), session);
    this.results = new Results(find(".results"), session);
    session.document.onChange(() => this.update());
    document.addEventListener("keydown", (event) => this.shortcut(event));
    window.addEventListener(
      "beforeunload",
      (event) => this.isChanged && session.setup.can_edit && event.preventDefault(),
    );
    this.update();
    void session.validate().then(() => session.runPreview());
    if (location.hash === "#sample") void sampleDialog(session);
  }

  private get isChanged(): boolean {
    return this.session.document.text !== this.savedText;
  }

  private update(): void {
    const { document, setup } = this.session;
    const onCanvas = !find(".graph").hidden;
    const name = setup.version
      ? h("a", { class: "title", href: at`/topologies/${this.savedName}` }, document.name)
      : document.name;
    const state =
      this.isChanged || !setup.version
        ? badge(t("unsaved"), "warn")
        : badge(t("version-number", { version: setup.version }));
    fill(this.title, h("h1", {}, name || t("new-topology")), state);
    this.undo.disabled = !document.canUndo;
    this.redo.disabled = !document.canRedo;
    this.welcome.hidden = !onCanvas || !document.options || document.nodes.length > 0;
    this.unreadable.hidden = !onCanvas || Boolean(document.options);
  }

  private shortcut(event: KeyboardEvent): void {
    const target = event.target as Element;
    const key = event.key.toLowerCase();
    if (!(event.ctrlKey || event.metaKey) || target.closest("dialog")) return;
    // A field keeps its own undo.
    const isTyping = target.closest("input, .code-input");
    if (key === "s") this.saveButton.click();
    else if (key === "y" && !isTyping) this.redo.click();
    else if (key === "z" && !isTyping) (event.shiftKey ? this.redo : this.undo).click();
    else return;
    event.preventDefault();
  }

  /** Saves on top of version `base`. The server refuses if that is no longer the newest. */
  private async put(base: number): Promise<void> {
    const { document, setup } = this.session;
    const { text, name } = document;
    const headers: Record<string, string> = base ? { "If-Match": `"${base}"` } : { "If-None-Match": "*" };
    const saved = await api<{ version: number }>("PUT", at`/topologies/${name}`, text, { headers });
    setup.version = saved.version;
    this.savedText = text;
    this.savedName = name;
    history.replaceState(null, "", at`/topologies/${name}/edit`);
    this.update();
  }

  private async save(): Promise<boolean> {
    const { session } = this;
    while (!(await session.validate()));
    if (session.problems.length) this.results.show("problems");
    if (session.problems.length) throw new Refusal(t("mend-first", { count: session.problems.length }));
    // Under another name it is a new topology, and the old one stays.
    const base = session.document.name === this.savedName ? session.setup.version : 0;
    try {
      await this.put(base);
    } catch (error) {
      if (!(error instanceof Refusal && error.status === 409 && base)) throw error;
      if (!(await this.resolveConflict(error))) return false;
    }
    toast("good", t("saved-version", { version: session.setup.version }));
    return true;
  }

  private async resolveConflict(refusal: Refusal): Promise<boolean> {
    const { document, setup } = this.session;
    const theirs = await api<{ version: number; updated_by: string; text: string }>(
      "GET",
      at`/topologies/${document.name}`,
    );
    if (theirs.version === setup.version) throw refusal;
    const href = at`/topologies/${document.name}/versions?version=${theirs.version}&against=${setup.version}`;
    const load = button(t("conflict-load"), () => {
      setup.version = theirs.version;
      document.replace((this.savedText = theirs.text), "other");
      load.closest("dialog")?.close();
    });
    return ask({
      title: t("conflict", { user: theirs.updated_by, version: theirs.version }),
      body: h("p", {}, t("conflict.hint"), " ", h("a", { href, target: "_blank" }, t("conflict-see"))),
      extras: load,
      confirm: t("conflict.confirm"),
      danger: true,
      action: () => this.put(theirs.version),
    });
  }

  private async deploy(): Promise<void> {
    const { document, setup, samples } = this.session;
    if ((this.isChanged || !setup.version) && !(await this.save())) return;
    // A stream that is new is empty, so the pasted lines are the quickest way to a first result.
    const isNew = (stream: unknown): boolean => !setup.known.streams.some(({ name }) => name === stream);
    const pasted = document.nodes.filter(
      (node) => samples.has(node.id) && !node.connection && node.stream && isNew(node.stream),
    );
    const [wanted, offer] = checkbox("deploy-send-sample", true);
    if (!(await deploy({ name: document.name, version: String(setup.version) }, pasted.length > 0 && offer))) return;
    for (const node of wanted.checked ? pasted : [])
      await send(document.project, String(node.stream), samples.get(node.id) ?? "");
    location.assign(at`/topologies/${document.name}`);
  }
}

export function mount(root: HTMLElement): void {
  new Editor(root);
}

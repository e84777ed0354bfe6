// Builds elements. Strings always become text nodes, so nothing a user wrote is ever read as markup.

export type Child = Node | string | false | null | undefined | Child[];
export type Tone = "good" | "warn" | "bad" | "info" | "plain";
type Attributes = Record<string, string | number | boolean | undefined | ((event: never) => unknown)>;

/** Replaces an element's children. */
export function fill<E extends Element>(element: E, ...children: Child[]): E {
  const flat = (children as unknown[]).flat(Infinity) as Exclude<Child, Child[]>[];
  element.replaceChildren(...flat.filter((child): child is Node | string => Boolean(child)));
  return element;
}

function build<E extends Element>(element: E, attributes: Attributes, children: Child[]): E {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value as EventListener);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, children);
}

export function h<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  return build(document.createElement(tag), attributes, children);
}

export function svg(tag: string, attributes: Attributes = {}, ...children: Child[]): SVGElement {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** An element that the page's template is known to have. */
export function find<E extends Element = HTMLElement>(selector: string, root: ParentNode = document): E {
  const found = root.querySelector<E>(selector);
  if (!found) throw new Error(`the page has no ${selector}`);
  return found;
}

/** What the template hands to its script, as JSON in a data attribute. */
export function given<T>(element: HTMLElement, name = "given"): T {
  return JSON.parse(element.dataset[name] ?? "null") as T;
}

let ids = 0;

export function uniqueId(): string {
  return `id-${++ids}`;
}

export function debounce(milliseconds: number, action: () => unknown): () => void {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}

// Users' rows as a table, with every number as the server wrote it.

import { h } from "./dom";
import { t } from "./i18n";

export type Row = Record<string, unknown>;

export interface Column {
  name: string;
  type?: string;
}

export function isNumber(value: unknown): boolean {
  return typeof value === "number" || JSON.isRawJSON(value);
}

export function cellText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

export function columnsOf(rows: Row[]): Column[] {
  return [...new Set(rows.flatMap((row) => Object.keys(row)))].map((name) => ({ name }));
}

function cell(value: unknown): HTMLElement {
  if (value == null) return h("td", { class: "null" }, "null");
  const text = cellText(value);
  return h("td", { title: text.length > 50 && text }, text);
}

export function rowTable(rows: Row[], columns = columnsOf(rows)): HTMLElement {
  const numeric = columns.map(({ name }) => rows.some((row) => isNumber(row[name])));
  const aligned = (element: HTMLElement, index: number): HTMLElement => {
    element.classList.toggle("number", numeric[index]);
    return element;
  };
  const head = columns.map(({ name, type }) => h("th", {}, name, type && h("small", {}, type))).map(aligned);
  const body = rows.map((row) => h("tr", {}, columns.map(({ name }) => cell(row[name])).map(aligned)));
  return h("table", { class: "rows" }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
}

/** A region that scrolls, by keyboard too. */
export function scroller(...content: HTMLElement[]): HTMLElement {
  return h("div", { class: "scroll limited", tabindex: 0, role: "group", "aria-label": t("rows") }, content);
}

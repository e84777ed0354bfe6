// What SQL offers as one types: tables after `from`, a table's columns after its dot, and else all that may stand there.

import type { Completion, CompletionContext, CompletionResult } from "@codemirror/autocomplete";
import type { Column } from "../lib/rows";
import { quoted, tableCalled, unquoted } from "../lib/sql";

export const EXPRESSION_WORDS =
  "and or not in is null like ilike between case when then else end cast as distinct filter where interval true false";
export const QUERY_WORDS = `select from group by having order asc desc limit with join inner left right full outer cross
  on using union all intersect except exists values over partition rows range preceding following unbounded current row
  qualify rollup cube unnest table descriptor tumble hop cumulate session match_recognize measures pattern define within
  for system_time of`;

export interface Vocabulary {
  columns: Column[];
  functions: string[];
  /** The columns of each name that may stand before a dot. */
  tables?: Map<string, Column[]>;
}

function ofColumns(columns: Column[]): Completion[] {
  return columns.map(({ name, type }) => ({ label: name, apply: quoted(name), detail: type, boost: 2 }));
}

export function complete(
  context: CompletionContext,
  vocabulary: Vocabulary,
  isQuery: boolean,
): CompletionResult | null {
  const { columns, functions, tables = new Map<string, Column[]>() } = vocabulary;
  const from = context.matchBefore(/[\p{L}_][\p{L}\d_]*/u)?.from ?? context.pos;
  const [sql, before] = [context.state.doc.toString(), context.state.sliceDoc(0, from)];
  const owner = /("[^"]+"|[\p{L}_][\p{L}\d_]*)\.$/u.exec(before)?.[1];
  if (owner) return { from, options: ofColumns(tables.get(tableCalled(sql, unquoted(owner))) ?? []) };
  const ofTables = [...tables.keys()].map((name) => ({ label: name, apply: quoted(name), boost: 1 }));
  if (isQuery && /\b(from|join|table)\s+$/i.test(before)) return { from, options: ofTables };
  if (from === context.pos && !context.explicit) return null;
  const words = `${EXPRESSION_WORDS} ${isQuery ? QUERY_WORDS : ""}`.trim().split(/\s+/);
  const options = [
    ...ofColumns(columns),
    ...ofTables,
    ...functions.map((name) => ({ label: name, apply: `${name}(`, detail: "()" })),
    ...words.map((label) => ({ label, boost: -1 })),
  ];
  return { from, options };
}

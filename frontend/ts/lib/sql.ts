// The little that a page must know of SQL's text: where it names tables. The server judges all the rest.

/** A comment, a string, a quoted name, a word or a sign. */
const TOKEN = /--.*|\/\*[^]*?\*\/|'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|[\p{L}_][\p{L}\d_]*|\S/gu;
const CLAUSES = /^(select|from|join|on|using|where|group|having|qualify|order|limit|partition|measures|define)$/i;

/** A place where a name stands for a table: after `from` or `join`, or before the dot of one of its columns. */
interface Mention {
  name: string;
  from: number;
  to: number;
  /** The word after it, which may be its alias. */
  alias?: string;
}

/** A name as SQL must write it. */
export function quoted(name: string): string {
  return /^[\p{L}_][\p{L}\d_]*$/u.test(name) ? name : `"${name.replaceAll('"', '""')}"`;
}

export function unquoted(token: string): string {
  return /^["`]/.test(token) ? token.slice(1, -1).replaceAll('""', '"') : token;
}

function mentions(sql: string): Mention[] {
  const tokens = [...sql.matchAll(TOKEN)].filter(([token]) => !/^(--|\/\*)/.test(token));
  const word = (at: number): string => tokens[at]?.[0] ?? "";
  // The clause that each open bracket is in, since a comma means another table only in `from`.
  const clauses = [""];
  return tokens.flatMap(({ 0: token, index: from }, at): Mention[] => {
    const before = word(at - 1).toLowerCase();
    if (token === "(") clauses.push("");
    if (token === ")") clauses.pop();
    // The `from` of `extract(hour from t)` follows no `select`.
    if (CLAUSES.test(token) && (clauses.at(-1) || !/^from$/i.test(token))) clauses.splice(-1, 1, token.toLowerCase());
    const inFrom = ["from", "join"].includes(clauses.at(-1) ?? "");
    const isTable = before === "table" || (inFrom && ["from", "join", ","].includes(before));
    if (!/^["`\p{L}_]/u.test(token) || !(isTable || (word(at + 1) === "." && before !== "."))) return [];
    const alias = isTable ? unquoted(word(/^as$/i.test(word(at + 1)) ? at + 2 : at + 1)) : undefined;
    return [{ name: unquoted(token), from, to: from + token.length, alias }];
  });
}

/** The table that `name` stands for in `sql`: the one whose alias it is, or else itself. */
export function tableCalled(sql: string, name: string): string {
  return mentions(sql).find(({ alias }) => alias === name)?.name ?? name;
}

/** `sql` with each table under the name that `rename` gives it. */
export function renameTables(sql: string, rename: (table: string) => string): string {
  return mentions(sql).reduceRight(
    (sql, { name, from, to }) =>
      rename(name) === name ? sql : sql.slice(0, from) + quoted(rename(name)) + sql.slice(to),
    sql,
  );
}

/** The offset of a line and column, which count characters from 1. */
export function offsetOf(sql: string, { line, column }: { line: number; column: number }): number {
  const lines = sql.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  return Math.min(sql.length, start + [...(lines[line - 1] ?? "")].slice(0, column - 1).join("").length);
}

/** The word or sign at an offset, with its table if it has one. Past the end, the last one. */
export function tokenAt(sql: string, offset: number): { from: number; to: number } {
  const dotted = new RegExp(`(?:${TOKEN.source})(?:\\.(?:${TOKEN.source}))?`, TOKEN.flags);
  const tokens = [...sql.matchAll(dotted)].map(({ 0: token, index: from }) => ({ from, to: from + token.length }));
  return tokens.find(({ to }) => to > offset) ?? tokens.at(-1) ?? { from: 0, to: 0 };
}

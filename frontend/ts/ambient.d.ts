declare module "*.ftl" {
  const text: string;
  export default text;
}

interface RawJSON {
  readonly rawJSON: string;
}

interface JSON {
  parse(text: string, reviver: (key: string, value: unknown, context: { source?: string }) => unknown): unknown;
  rawJSON(text: string): RawJSON;
  isRawJSON(value: unknown): value is RawJSON;
}

// The same Fluent files that the server reads, in the language that it chose for the page.

import { FluentBundle, FluentResource, type FluentVariable } from "@fluent/bundle";

export const language = document.documentElement.lang;

const files = language.startsWith("zh")
  ? [import("../../locales/zh/pages.ftl"), import("../../locales/zh/options.ftl")]
  : [import("../../locales/en/pages.ftl")];
const bundle = new FluentBundle(language, { useIsolating: false });
for (const file of await Promise.all(files)) bundle.addResource(new FluentResource(file.default));

type Variables = Record<string, FluentVariable>;

/** A message, or one of its attributes as `key.attribute`, if this language has it. */
export function translation(key: string, variables?: Variables): string | undefined {
  const [id = "", attribute] = key.split(".");
  const message = bundle.getMessage(id);
  const pattern = attribute ? message?.attributes[attribute] : message?.value;
  return pattern ? bundle.formatPattern(pattern, variables, []) : undefined;
}

export function t(key: string, variables?: Variables): string {
  const text = translation(key, variables);
  if (text === undefined) console.error(`no translation for ${key}`);
  return text ?? key;
}

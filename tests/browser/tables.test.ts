// The nodes on rows that change: joins, totals, patterns and SQL.

import assert from "node:assert/strict";
import { test } from "node:test";
import type { Locator, Page } from "playwright-core";
import { type Visitor, stage } from "./support/visitor";
import { eventually } from "./support/weir";

const on = stage();

const node = (page: Page, id: string): Locator => page.locator(`[data-node="${id}"]`);
const port = (page: Page, id: string, name: string): Locator =>
  page.locator(".x6-node", { has: node(page, id) }).locator(`[port="${name}"]`);
const add = (page: Page, kind: string): Promise<void> =>
  page.locator(".palette").getByRole("button", { name: kind, exact: true }).click();

/** Each link on the canvas as `from to`, and for a join its side. */
async function hasLinks(page: Page, expected: string[]): Promise<void> {
  await eventually(async () => {
    const ids = await page.locator(".x6-edge").evaluateAll((edges) => edges.map((edge) => edge.dataset.cellId ?? ""));
    assert.deepEqual(ids.map((id) => id.slice("link ".length).trim()).sort(), expected);
  });
}

async function previews(page: Page, expected: string[]): Promise<void> {
  await eventually(async () => {
    const rows = await page.locator(".results tbody tr").allInnerTexts();
    assert.deepEqual(rows.map((row) => row.replace(/\s+/g, " ").trim()).sort(), expected);
  });
}

async function write(visitor: Visitor, option: string, text: string): Promise<void> {
  await visitor.retype(visitor.page.locator(`[data-option="${option}"]`).last(), text);
}

/** Saves a topology of two sources and an output that reads `orders`, with a few rows in each stream. */
async function saveShop(name: string): Promise<void> {
  await on.weir.call(
    "PUT",
    `/topologies/${name}`,
    `nodes:
  - {id: orders, type: source, stream: ${name}-orders, fields: {id: int, shop: int, amount: int, tags: array<string>}}
  - {id: shops, type: source, stream: ${name}-shops, fields: {id: int, city: string}}
  - {id: out, type: output, input: orders, stream: ${name}-out}
`,
  );
  await on.weir.send(`${name}-orders`, [
    { id: 1, shop: 1, amount: 10, tags: ["gift", "rush"] },
    { id: 2, shop: 1, amount: 30, tags: [] },
    { id: 3, shop: 2, amount: 5, tags: ["gift"] },
  ]);
  await on.weir.send(`${name}-shops`, [{ id: 1, city: "Oslo" }]);
}

test("a join has two sides, and its condition follows a new name", async () => {
  await saveShop("joined");
  await on.visit("/topologies/joined/edit", async (visitor, page) => {
    await node(page, "orders").click();
    await add(page, "Join");
    await hasLinks(page, ["join out", "orders join left"]);
    await port(page, "shops", "out ").dragTo(port(page, "join", "in right"), { steps: 4 });
    await hasLinks(page, ["join out", "orders join left", "shops join right"]);
    await node(page, "join").click();
    await visitor.option("on").pressSequentially("orders.shop = shops.");
    await visitor.sees(".cm-tooltip-autocomplete", /^city\s*string\nid\s*int$/);
    await page.keyboard.insertText("id");
    await visitor.option("kind").selectOption("left");
    await visitor.sees(".results", "null");
    await visitor.sees(".inspector .notice[data-tone=warn]", "keep_for");
    await visitor.checkAccess();
    await visitor.photograph("editor-join");

    await add(page, "Aggregate");
    await visitor.option("key").pressSequentially("city\n");
    await previews(page, ["Oslo 2", "null 1"]);
    await visitor.sees(".results .tabs", "What stands under each city");
    await node(page, "shops").click();
    await visitor.option("id").fill("all-shops");
    await page.keyboard.press("Tab");
    await visitor.press("Save");
    await visitor.sees(".toasts", "Saved as version 2.");
  });
  const { text } = await on.weir.call<{ text: string }>("GET", "/topologies/joined");
  assert.match(text, /input: \[orders, all-shops\]\n +on: orders.shop = "all-shops".id/);
});

test("a rank and an unnest, each from its form", async () => {
  await saveShop("ranked");
  await on.visit("/topologies/ranked/edit", async (visitor, page) => {
    await node(page, "orders").click();
    await add(page, "Unnest");
    await write(visitor, "of", "tags");
    await visitor.sees(".results .tabs", "3 rows");
    await add(page, "Rank");
    await visitor.option("key").pressSequentially("element\n");
    await visitor.option("order_by").press("Backspace");
    await visitor.option("order_by").pressSequentially("coalesce(amount, 0)\n");
    await previews(page, ['1 1 10 ["gift","rush"] rush', '3 2 5 ["gift"] gift']);
  });
});

test("a query completes its tables and columns, marks its problems, and shows its operators", async () => {
  await saveShop("queried");
  await on.visit("/topologies/queried/edit", async (visitor, page) => {
    await node(page, "orders").click();
    await add(page, "SQL");
    await hasLinks(page, ["orders sql", "sql out"]);
    await visitor.sees(".query .tok-keyword", "select\nfrom");
    await write(visitor, "query", "select city, sum(o.amont) as gmv\nfrom orders o\njoin ");
    await page.keyboard.press("Control+Space");
    await visitor.sees(".cm-tooltip-autocomplete", /^orders\nshops$/);
    await page.keyboard.insertText("shops s on s");
    await page.keyboard.type(".");
    await visitor.sees(".cm-tooltip-autocomplete", /^city\s*string\nid\s*int$/);
    await page.keyboard.insertText("id = o.shop\ngroup by city");
    await page.keyboard.press("Escape");
    await hasLinks(page, ["orders sql", "shops sql", "sql out"]);
    await visitor.sees("[data-option=query] .field-problem", /line 1, column \d+: .*amount/);
    await visitor.sees(".query .cm-lintRange-error", /^o\.amont$/);
    await visitor.checkAccess();
    await visitor.photograph("editor-sql-problem");
    await visitor.press("YAML");
    await visitor.sees(".yaml .cm-lintRange-error", /^o\.amont$/);
    await visitor.press("Canvas");

    await write(
      visitor,
      "query",
      "select city, sum(o.amount) as gmv\nfrom orders o, shops\nwhere shops.id = o.shop\ngroup by city",
    );
    await previews(page, ["Oslo 40"]);
    await node(page, "shops").click();
    await add(page, "Filter");
    await write(visitor, "where", "id > 0");
    await visitor.option("id").fill("open");
    await page.keyboard.press("Tab");
    await hasLinks(page, ["open sql", "orders sql", "shops open", "sql out"]);
    await node(page, "sql").click();
    await visitor.sees(".query", "from orders o, open\nwhere open.id = o.shop");

    await visitor.press("Deploy");
    await visitor.confirm("Deploy");
    await visitor.sees(".heading", "Running");
    await hasLinks(page, ["open sql", "orders sql", "shops open", "sql out"]);
    await visitor.sees("[data-plan=sql]", /Join\s+\S+, \S+\s+4\s+2\s[^]*Aggregate\s+\S+\s+2\s/);
    await visitor.checkAccess();
    await visitor.photograph("dashboard-sql");
  });
});

test("each template with sample lines previews its answer, in Chinese too", async () => {
  const answers = {
    "paid-revenue": ["Bookshop 1 45.50", "Tea House 2 175.00"],
    "unpaid-orders": ["2 2026-03-01T10:01:00+08:00 80.00", "3 2026-03-01T10:02:00+08:00 45.50"],
    "sessions-funnel": ["2026-03-01 4 3 2 1"],
    blacklist: [
      "203.0.113.7 crawler 2 2026-03-01T10:08:00+08:00",
      "203.0.113.9 guessing passwords 1 2026-03-01T10:12:00+08:00",
    ],
    "failed-logins": ["ann 4 2026-03-01T10:00:00+08:00 2026-03-01T10:04:00+08:00 203.0.113.9"],
  };
  const steps = async (visitor: Visitor, page: Page): Promise<void> => {
    await visitor.sees(".gallery", "超时未支付的订单");
    await visitor.photograph("gallery-zh");
    for (const [template, answer] of Object.entries(answers)) {
      await page.goto(`/new/editor?template=${template}`);
      await previews(page, answer);
      await page
        .locator(".node:has([data-kind=sql], [data-kind=pattern], [data-kind=join], [data-kind=window])")
        .click();
      await visitor.checkAccess();
      await visitor.photograph(`template-${template}-zh`);
    }
    await write(visitor, "steps.success", "okay");
    await visitor.sees('[data-option="steps.success"] .cm-lintRange-error', "okay");
    await visitor.sees(".inspector", "查找同一个键下的行序列");
    await visitor.photograph("pattern-problem-zh");
  };
  await on.visit("/new", steps, { locale: "zh-CN" });
});

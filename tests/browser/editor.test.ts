import assert from "node:assert/strict";
import { test } from "node:test";
import type { Locator, Page } from "playwright-core";
import { stage } from "./support/visitor";
import { eventually, freePort, revenue } from "./support/weir";

const on = stage();

const node = (page: Page, id: string): Locator => page.locator(`[data-node="${id}"]`);
const port = (page: Page, id: string, name: string): Locator =>
  page.locator(".x6-node", { has: node(page, id) }).locator(`[port="${name}"]`);

async function saved(name: string): Promise<{ text: string; version: number }> {
  return on.weir.call("GET", `/topologies/${name}`);
}

test("drag from the palette, connect ports, undo, and arrange", async () => {
  await on.weir.call("PUT", "/topologies/drawn", revenue("drawn"));
  await on.visit("/topologies/drawn/edit", async (visitor, page) => {
    const links = page.locator(".x6-edge");
    await port(page, "per_city", "out late").waitFor();
    await page
      .locator(".palette")
      .getByText("Output")
      .dragTo(page.locator(".graph"), { targetPosition: { x: 620, y: 430 } });
    await visitor.sees("[data-option=input] .field-problem", /\w/);
    await port(page, "per_city", "out late").hover();
    await page.mouse.down();
    await page.mouse.move(700, 420, { steps: 4 });
    // The canvas is redrawn in mid-drag, as it is whenever the server answers.
    await visitor.option("stream").fill("drawn-late");
    await visitor.sees(".node", "drawn-late");
    const target = await port(page, "output", "in").boundingBox();
    await page.mouse.move(target?.x ?? 0, target?.y ?? 0, { steps: 4 });
    await page.mouse.up();
    await visitor.sees("[data-option=input]", "per_city.late");
    assert.equal(await links.count(), 3);
    await visitor.press("Undo");
    assert.equal(await links.count(), 2);
    await visitor.press("Redo");
    assert.equal(await links.count(), 3);

    await visitor.press("Arrange automatically");
    const [first, second] = await Promise.all(["totals", "output"].map((id) => node(page, id).boundingBox()));
    assert.equal(first?.x, second?.x);
    await visitor.press("Save");
    await visitor.sees(".toasts", "Saved as version 2.");
  });
  const { text } = await saved("drawn");
  assert.match(text, /id: output\n +type: output\n +input: per_city\.late\n +stream: drawn-late/);
  assert.match(text, /# Orders, as the shop sends them\./, "comments survive the canvas");
});

test("all of it by keyboard, with completion and problems as one types", async () => {
  await on.weir.call("PUT", "/topologies/typed", revenue("typed"));
  await on.visit("/topologies/typed/edit", async (visitor, page) => {
    await node(page, "orders").press("Enter");
    await page.locator(".palette").getByRole("button", { name: "Filter" }).press("Enter");
    await visitor.option("where").pressSequentially("amout > 0");
    await visitor.sees("[data-option=where] .field-problem", "amount");
    assert.equal(await node(page, "filter").getAttribute("data-tone"), "bad");
    await visitor.checkAccess();

    await page.keyboard.press("Control+a");
    await page.keyboard.type("char_le");
    await visitor.sees(".cm-tooltip-autocomplete", "char_length");
    await page.keyboard.press("Control+a");
    await page.keyboard.type("amo");
    await visitor.sees(".cm-tooltip-autocomplete [aria-selected]", "amount");
    await page.locator(".cm-tooltip-autocomplete [aria-selected]").click();
    await page.keyboard.type(" > 0");
    await eventually(async () => assert.equal(await node(page, "filter").getAttribute("data-tone"), null));
    await visitor.option("id").fill("paid");
    await page.keyboard.press("Tab");

    const before = await node(page, "paid").boundingBox();
    await node(page, "paid").press("ArrowDown");
    assert.ok(((await node(page, "paid").boundingBox())?.y ?? 0) > (before?.y ?? 0));
    await node(page, "per_city").press("Delete");
    await node(page, "per_city").waitFor({ state: "detached" });
    await page.keyboard.press("Control+z");
    await node(page, "totals").press("Enter");
    await visitor.option("input").press("Backspace");
    await visitor.option("input").pressSequentially("paid\n");
    await node(page, "per_city").press("Delete");
    await page.keyboard.press("Control+s");
    await visitor.sees(".toasts", "Saved as version 2.");
  });
  const { text } = await saved("typed");
  assert.match(text, /id: paid\n +type: filter\n +input: orders\n +where: amount > 0/);
  assert.match(text, /id: totals, type: output, input: paid/);
  assert.doesNotMatch(text, /per_city/);
});

test("the canvas and the YAML are one document", async () => {
  await on.weir.call("PUT", "/topologies/twin", revenue("twin"));
  await on.visit("/topologies/twin/edit", async (visitor, page) => {
    await node(page, "per_city").click();
    await visitor.option("slide").fill("10s");
    await visitor.sees(".timeline", "Each window covers 1m, and one ends every 10s. It waits 1s for stragglers.");
    await visitor.press("YAML");
    await visitor.sees(".yaml", "slide: 10s");
    await visitor.retype(page.locator(".yaml"), revenue("twin", "5 minutes").replaceAll("totals", "sums"));
    await visitor.sees(".cm-lintRange-error", "length");
    await visitor.press("Save");
    await visitor.sees(".problem", "per_city › length");
    await visitor.checkAccess();
    await visitor.press("Canvas");
    await node(page, "sums").waitFor();
    assert.equal(await visitor.option("length").inputValue(), "5 minutes");
  });
  assert.equal((await saved("twin")).version, 1);
});

test("the preview samples a stream, keeps 64-bit ids and markup as they are, and shows dead letters", async () => {
  const record = (id: string): string =>
    `{"ts": "2026-03-01T08:00:00Z", "id": ${id}, "note": "<img src=x onerror=alert(1)>"}`;
  await on.weir.send("ids", [record("9007199254740993"), record("9223372036854775807")]);
  await on.visit("/new/editor", async (visitor, page) => {
    await visitor.press("Paste sample lines");
    await visitor.dialog.getByLabel("Stream", { exact: true }).selectOption("ids");
    await visitor.press("Sample this stream");
    await visitor.sees("dialog", "id: int");
    await visitor.confirm("Use these lines");
    await node(page, "events").click();
    await visitor.sees(".results", /9007199254740993[^]*9223372036854775807/);
    await visitor.sees(".results", "<img src=x onerror=alert(1)>");

    await visitor.press("Paste sample lines");
    await page.getByLabel("Sample lines").fill(`${record("1")}\n${record("2")}\n{"ts": "2026-03-01T08:00:00Z", oops`);
    await visitor.confirm("Use these lines");
    await visitor.press(/^Dead letters\s*1$/);
    await visitor.sees(".results", /bad_record.*oops/);
  });
});

test("no text in the YAML view breaks the canvas", async () => {
  const odd = `name: odd
nodes:
  - {id: a, type: filter, input: [a, b, nowhere, 7], where: [1]}
  - {id: b, type: window, input: a.late.x, key: {a: 1}, length: 0s, slide: 0 rows, aggregates: 4}
  - {id: constructor, type: constructor, input: b}
  - {id: "<b>", type: lookup, key: k, cache: 7, fields: [a]}
  - {id: a}
  - null`;
  await on.visit("/new/editor", async (visitor, page) => {
    for (const unreadable of ["words", "- a list", "a: *nowhere", "name: ["]) {
      await visitor.press("YAML");
      await visitor.retype(page.locator(".yaml"), unreadable);
      await visitor.press("Canvas");
      await visitor.sees(".stage", "The YAML cannot be read.");
    }
    await visitor.press("YAML");
    await visitor.retype(page.locator(".yaml"), odd);
    await visitor.press("Canvas");
    for (const id of ["a", "b", "constructor", "<b>"]) {
      await node(page, id).press("Enter");
      assert.equal(await visitor.option("id").inputValue(), id);
      await eventually(async () => assert.equal(await node(page, id).getAttribute("data-tone"), "bad"));
    }
  });
});

test("pasted CSV previews without its header, and a topology saved under another name is a copy", async () => {
  await on.visit("/new", async (visitor, page) => {
    await visitor.press(/^Start from your data/);
    await page
      .getByLabel("Sample lines")
      .fill("时间,城市,金额\n2026-03-01 08:00:00,上海,12.50\n2026-03-01 08:00:10,北京,3");
    await page.getByLabel("Name of the topology").fill("original");
    await visitor.confirm("Use these lines");
    await node(page, "events").click();
    await visitor.sees(".results", /2 rows[^]*上海\s+12\.50/);
    await visitor.press("Save");
    await page.waitForURL("**/topologies/original/edit");
    await visitor.press("YAML");
    await visitor.retype(page.locator(".yaml"), (await saved("original")).text.replace("name: original", "name: copy"));
    await visitor.press("Save");
    await page.waitForURL("**/topologies/copy/edit");
  });
  assert.deepEqual([(await saved("original")).version, (await saved("copy")).version], [1, 1]);
});

test("each kind of node has a form, and a split's routes become ports", async () => {
  await on.weir.call("PUT", "/topologies/kinds", revenue("kinds"));
  await on.visit("/topologies/kinds/edit", async (visitor, page) => {
    for (const kind of await page.locator(".palette button").all()) {
      await kind.click();
      await visitor.sees(".inspector h2", await kind.innerText());
      await page.locator(".inspector summary").last().click();
      await visitor.checkAccess();
      await visitor.press("Remove this node");
    }
    await node(page, "orders").click();
    await visitor.press("Split");
    await visitor.press("Add");
    await page.keyboard.type("big");
    await port(page, "split", "out big").waitFor();
    await port(page, "split", "out rest").waitFor();
  });
});

test("editing a split keeps the order of routes that are numbers", async () => {
  const nodes = [
    "{id: requests, type: source, stream: requests, fields: {status: int}}",
    '{id: by_status, type: split, input: requests, routes: {"500": status >= 500, "400": status >= 400}}',
    "{id: faults, type: output, input: by_status.500, stream: faults}",
  ];
  await on.weir.call("PUT", "/topologies/numbered", `name: numbered\nnodes:\n  - ${nodes.join("\n  - ")}`);
  await on.visit("/topologies/numbered/edit", async (visitor, page) => {
    await node(page, "by_status").press("Enter");
    await visitor.retype(page.locator('[data-option="routes.400"]'), "status > 400");
    await visitor.press("Save");
    await visitor.sees(".toasts", "Saved as version 2.");
  });
  assert.match((await saved("numbered")).text, /status >= 500[^]*status > 400/);
});

test("two people editing never overwrite each other unawares", async () => {
  await on.weir.call("PUT", "/topologies/shared", revenue("shared"));
  await on.visit("/topologies/shared/edit", async (visitor, page) => {
    visitor.expectInConsole(/409/);
    await node(page, "per_city").click();
    await visitor.option("length").fill("2m");
    await on.weir.call("PUT", "/topologies/shared", revenue("shared", "3m"));
    await visitor.press("Save");
    await visitor.sees("dialog", "admin has saved version 2 in the meantime");
    assert.match((await saved("shared")).text, /length: 3m/);
    await visitor.press("Load theirs");
    await eventually(async () => assert.equal(await visitor.option("length").inputValue(), "3m"));
    await visitor.option("length").fill("4m");
    await visitor.press("Save");
    await visitor.sees(".toasts", "Saved as version 3.");
  });
});

test("every template opens without a problem", async () => {
  await on.weir.call("PUT", "/connections/customers", { type: "redis", url: `redis://127.0.0.1:${await freePort()}` });
  await on.visit("/new", async (visitor, page) => {
    const links = await page
      .locator(".gallery a")
      .evaluateAll((links: HTMLAnchorElement[]) => links.map(({ href }) => href));
    assert.ok(links.length >= 4);
    for (const link of links) {
      const validated = page.waitForResponse("**/validate");
      await page.goto(link);
      assert.deepEqual(((await (await validated).json()) as { problems: unknown[] }).problems, [], link);
      await visitor.sees(".node", "Output");
    }
  });
});

test("a function is written in the form, and an expression completes its name", async () => {
  await on.weir.call("PUT", "/topologies/scripted", revenue("scripted"));
  await on.visit("/topologies/scripted/edit", async (visitor, page) => {
    const functions = page.locator("[data-option=functions]");
    await page.locator(".inspector .more > summary").click();
    await visitor.press("Add", functions);
    await page.keyboard.type("doubled");
    await visitor.press("Add", functions.locator('[data-option="functions.args"]'));
    await page.keyboard.type("n");
    await functions.locator('[data-option="functions.args.n"] input').last().fill("float");
    await visitor.option("functions.returns").fill("float");
    await visitor.retype(functions, "return n *");
    await visitor.sees('[data-option="functions.doubled"]', "SyntaxError");
    await visitor.retype(functions, "return n * 2");
    await visitor.checkAccess();
    await visitor.photograph("functions");

    await node(page, "per_city").click();
    await visitor.retype(page.locator("[data-option=aggregates] .code-input").first(), "sum(doub");
    await page.keyboard.type("l");
    await visitor.sees(".cm-tooltip-autocomplete", "doubled");
    await visitor.retype(page.locator("[data-option=aggregates] .code-input").first(), "sum(doubled(amount))");
    await visitor.press("Save");
    await visitor.sees(".toasts", "Saved as version 2.");
  });
  assert.match((await saved("scripted")).text, /doubled:[^]*n: float[^]*returns: float[^]*js: return n \* 2/);
  const chinese = { locale: "zh-CN" };
  await on.visit(
    "/topologies/scripted/edit",
    async (visitor) => {
      await visitor.sees("[data-option=functions]", "函数体");
      await visitor.option("functions.js").scrollIntoViewIfNeeded();
      await visitor.photograph("functions-zh");
    },
    chinese,
  );
});

test("a node stays selected if the canvas shifts under the click, and a click beside it lets it go", async () => {
  await on.weir.call("PUT", "/topologies/shifting", revenue("shifting"));
  await on.visit("/topologies/shifting/edit", async (visitor, page) => {
    await visitor.reads(".inspector h2", ["Topology settings"]);
    await page.locator('[data-node="totals"]').hover();
    await page.mouse.down();
    // As when a notice comes or goes above the canvas.
    await page.evaluate("document.querySelector('.x6-graph-svg-viewport').style.translate = '0 150px'");
    await page.mouse.up();
    await visitor.reads(".inspector h2", ["Output"]);
    await page.locator(".graph-paper").click({ position: { x: 5, y: 5 } });
    await visitor.reads(".inspector h2", ["Topology settings"]);
  });
});

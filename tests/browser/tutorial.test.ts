import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { stage } from "./support/visitor";
import { eventually } from "./support/weir";

const on = stage();

test("from the tutorial's log lines to a filled table, without YAML", async () => {
  const tutorial = await readFile(join(import.meta.dirname, "../../docs/tutorial.md"), "utf8");
  const [lines = "", expected = ""] = [...tutorial.matchAll(/```text\n([^]*?)\n```/g)].map((block) => block[1]);
  await on.visit("/", async (visitor, page) => {
    await visitor.press("Paste sample lines");
    await page.getByLabel("Sample lines").fill(lines);
    await visitor.sees("dialog", "This reads as access_log.");
    await visitor.sees("dialog", "2026-03-01T08:00:05Z");
    await page.getByLabel("Name of the topology").fill("visits");
    await visitor.confirm("Use these lines");

    await visitor.option("key").fill("path");
    await page.keyboard.press("Enter");
    await visitor.sees(".results", /\/cart.*\s1\n/);
    await visitor.sees(".results .tabs", "3 rows");
    assert.equal(await page.locator(".results tbody tr").count(), 3);
    await visitor.sees(".timeline", "Each window covers 1m");
    await visitor.checkAccess();
    assert.deepEqual(await on.weir.call("GET", "/streams"), [], "a preview writes nothing");

    await visitor.press("Deploy");
    await visitor.confirm("Deploy");
    await visitor.sees(".heading", "Running");
    await visitor.press("Results");
    await visitor.sees("weir-results", "/cart");
    await visitor.press("Deliver to a table");

    await visitor.press("New connection");
    await visitor.dialog.getByLabel("Name").fill("shop");
    await visitor.option("url").fill(on.weir.shopUrl);
    await visitor.press("Test");
    await visitor.sees("dialog [role=status]", "Postgres");
    await visitor.confirm("Save");
    await eventually(async () => assert.equal(await visitor.option("to.connection").inputValue(), "shop"));
    await visitor.option("to.table").fill("visits");
    await visitor.sees("weir-mapping pre", /create table/i);
    await visitor.sees("weir-mapping .rows", "/cart");
    await visitor.checkAccess();
    await visitor.press("Save and start");
    await visitor.sees(".heading", "Running");
  });
  const query = /```sql\n([^]*?)\n```/.exec(tutorial)?.[1] ?? "";
  await eventually(async () => assert.equal(await on.weir.shop(query), expected));
});

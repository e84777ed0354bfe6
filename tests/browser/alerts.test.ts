import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { stage } from "./support/visitor";
import { eventually, revenue } from "./support/weir";

const on = stage();

test("a mismatch is found, alerts on the open page, and is repaired", async () => {
  const { weir } = on;
  const order = (time: string, amount: number): object => ({ ts: `2026-03-01T${time}Z`, city: "Oslo", amount });
  await weir.call("PUT", "/connections/shop", { type: "postgres", url: weir.shopUrl });
  await weir.deploy("sales", revenue("sales"));
  await weir.send("sales-in", [
    order("08:00:10", 10),
    order("08:01:10", 20),
    order("09:30:00", 1),
    order("08:00:20", 5),
  ]);
  const to = { connection: "shop", table: "sales" };
  await weir.call("PUT", "/sink-mappings/sales", {
    from: { stream: "sales-out" },
    to,
    key: ["city", "window_start"],
    create_table: true,
  });
  await eventually(async () => assert.equal(await weir.shop("select sum(revenue) from sales"), "30"));

  await on.visit("/reconciliations", async (visitor, page) => {
    await visitor.press("New reconciliation");
    await visitor.dialog.getByLabel("Name").fill("daily");
    await visitor.option("realtime.connection").selectOption("shop");
    await visitor
      .option("realtime.query")
      .fill("select city, window_start, revenue from sales where window_start >= :from and window_start < :to");
    await visitor.option("offline").selectOption("recompute");
    await visitor.option("offline.recompute.topology").selectOption("sales");
    await visitor.option("key").fill("city, window_start");
    await visitor.press("Add", page.locator("[data-option=compare]"));
    await page.keyboard.type("revenue");
    await visitor.confirm("Save");
    await visitor.press("daily");
    await visitor.press("Run now");
    await visitor.option("from").fill("2026-03-01 08:00");
    await visitor.option("to").fill("2026-03-01 09:00");
    await visitor.navigatesAfter(() => visitor.confirm("Run"));

    await visitor.sees(".heading", "Mismatch");
    await visitor.sees("tbody", /Different\s+Oslo.*\s10\s+15/);
    await visitor.reads("weir-comparison .legend button", [
      "Real-time 30 in all",
      "Offline 35 in all",
      "Difference up to -5",
    ]);
    await visitor.sees(".nav-count", /[1-9]/);
    await visitor.checkAccess();
    const [download] = await Promise.all([page.waitForEvent("download"), visitor.press("CSV")]);
    assert.match(await text(await download.createReadStream()), /Oslo.*10.*15/);

    await visitor.press("Replay and check again");
    await visitor.navigatesAfter(() => visitor.confirm("Replay and check again"));
    await visitor.sees(".heading", /\bMatch/);
    assert.equal(await weir.shop("select sum(revenue) from sales"), "35");
    await page.locator("weir-comparison[data-given*='\"realtime\":[15'] canvas").waitFor();
    await page.goto("/alerts");
    await visitor.sees("tbody", /Figures do not match[^]*Resolved/);

    await page.goto("/topologies/sales/replays");
    await visitor.press("Replay a range");
    await visitor.option("from").fill("2026-03-01 08:00");
    await visitor.option("to").fill("2026-03-01 08:02");
    await visitor.confirm("Start the replay");
    await page.goto("/replays");
    await visitor.sees("tbody", /Done[^]*Done/);

    await weir.send(
      "sales-in",
      Array.from({ length: 20_000 }, () => order("09:30:01", 1)),
    );
    await weir.call("POST", "/topologies/sales/replays", { from: "2026-03-01 08:00", to: "2026-03-01 08:02", rate: 1 });
    await visitor.press("Cancel");
    await visitor.confirm("Cancel the replay");
    await visitor.sees("tbody", "Cancelled");
  });
});

test("a channel and a rule are set up, and the alert is acknowledged and silenced", async (t) => {
  const received: string[] = [];
  const hook = createServer(
    (request, response) => void text(request).then((body) => received.push(body) && response.end()),
  );
  await once(hook.listen(0, "127.0.0.1"), "listening");
  t.after(() => hook.close().closeAllConnections());
  await on.weir.deploy("quiet", revenue("quiet"));

  await on.visit("/alerts/channels", async (visitor, page) => {
    await visitor.press("New channel");
    await visitor.dialog.getByLabel("Name").fill("hook");
    await visitor.option("url").fill(`http://127.0.0.1:${(hook.address() as AddressInfo).port}/alerts`);
    await visitor.confirm("Save");
    await visitor.press("Test");
    await visitor.sees(".toasts", "hook took a test message.");

    await visitor.press("Rules");
    await visitor.press("New rule");
    await visitor.dialog.getByLabel("Name").fill("no-traffic");
    await visitor.option("topology").selectOption("quiet");
    await visitor.option("metric").fill("rows_in_rate");
    await visitor.option("below").fill("1");
    await visitor.confirm("Save");
    await visitor.sees(".toasts", "Rule no-traffic: quiet");
    await visitor.sees("tbody", "rows_in_rate < 1");
    await eventually(async () => assert.ok(received.some((body) => body.includes("no-traffic"))));

    await visitor.press("Alerts");
    const row = page.locator("tr", { hasText: "no-traffic" });
    await visitor.press("Acknowledge", row);
    await row.getByText("Acknowledged").waitFor();
    await visitor.press("Silence", row);
    await visitor.confirm("Silence");
    await visitor.press("Silences");
    await visitor.sees("tbody", /quiet[^]*Rule no-traffic/);
    await visitor.checkAccess();
    await visitor.press("End it now");
    await visitor.sees(".empty", "Nothing is silenced");
  });
});

test("editing a rule keeps the 64-bit id that it watches", async () => {
  await on.weir.call("PUT", "/topologies/watched", revenue("watched"));
  const rule = "{topology: watched, column: revenue, where: {city: 9007199254740993}, above: 5}";
  await on.weir.call("PUT", "/alert-rules/exact", rule);
  await on.visit("/alerts/rules", async (visitor, page) => {
    await visitor.press("Edit exact");
    await visitor.option("above").fill("6");
    await visitor.confirm("Save");
    assert.match(await (await page.request.get("/api/v1/alert-rules/exact")).text(), /9007199254740993\},"above":6/);
  });
});

// Forms and long lists: what can be opened can be saved, and what is kept can be found.

import assert from "node:assert/strict";
import { test } from "node:test";
import { type Steps, stage } from "./support/visitor";
import { PASSWORD, eventually, freePort, revenue } from "./support/weir";

const on = stage();

const upTo = (count: number): number[] => [...Array(count).keys()];

test("each kind of thing is opened and saved as it was", async () => {
  const { weir } = on;
  const query = { connection: "shop", query: "select 1 as k" };
  await weir.deploy("sales", revenue("sales"));
  const things: [page: string, path: string, document: object][] = [
    ["/streams/clicks", "/streams/clicks", { partitions: 3, retention: "2d", max_bytes: "1GiB" }],
    ["/connections", "/connections/shop", { type: "postgres", url: weir.shopUrl }],
    ["/reconciliations/daily", "/reconciliations/daily", { realtime: query, offline: query, key: ["k"] }],
    [
      "/alerts/channels",
      "/channels/ops",
      { type: "feishu", url: `http://127.0.0.1:${await freePort()}/`, secret: "s" },
    ],
    [
      "/alerts/rules",
      "/alert-rules/drop",
      { topology: "sales", column: "revenue", change: { by: 0.5 }, channels: ["ops"] },
    ],
    ["/team", "/users/li", { password: PASSWORD }],
    ["/team", "/projects/north", { description: "北方", members: { li: "editor" } }],
    [
      "/mappings/copy",
      "/sink-mappings/copy",
      {
        from: { stream: "sales-out" },
        to: { connection: "shop", table: "copy" },
        key: ["city", "window_start"],
        create_table: true,
      },
    ],
  ];
  for (const [, path, document] of things) await weir.call("PUT", path, document);
  const read = async (path: string): Promise<object> => ({
    ...(await weir.call<object>("GET", path)),
    ...{ updated_at: 0, delivery: 0, status: 0 },
  });
  await on.visit("/", async (visitor, page) => {
    for (const [where, path] of things) {
      const [before, isPage] = [await read(path), where.startsWith("/mappings")];
      await page.goto(where);
      await visitor.press(isPage ? "Edit" : `Edit ${path.split("/").at(-1)}`);
      await page.locator("dialog, weir-mapping form").waitFor();
      const saving = page.waitForResponse((response) => response.request().method() === "PUT");
      await (isPage ? visitor.navigatesAfter(() => visitor.press("Save")) : visitor.press("Save"));
      assert.equal((await saving).status(), 200, path);
      assert.deepEqual(await read(path), before);
    }
    await page.goto("/streams/clicks");
    await visitor.press("Edit clicks");
    assert.equal(await visitor.option("partitions").inputValue(), "3");
    await visitor.option("partitions").fill("4");
    await visitor.confirm("Save");
    await visitor.reads(".stat:has-text('Partitions') dd", ["4"]);
  });
});

test("users are named by their address or in Chinese, and an editor's forms offer what they may save", async () => {
  await on.visit("/team", async (visitor) => {
    for (const name of ["li.wei@corp.example", "张三"]) {
      await visitor.press("New user");
      await visitor.dialog.getByLabel("Name").fill(name);
      await visitor.dialog.getByLabel("Password").fill(PASSWORD);
      await visitor.dialog.getByLabel("default").selectOption("editor");
      await visitor.confirm("Save");
      await visitor.sees("td.title", name);
    }
  });
  const steps: Steps = async (visitor) => {
    await visitor.press("New silence");
    await visitor.confirm("Silence");
    await visitor.reads("tbody td:is(:first-child, .wrap)", ["All default", "张三"]);
  };
  await on.visit("/alerts/silences", steps, { user: "张三" });
});

test("a mapping's form names each field once, whatever the store", async () => {
  await on.weir.call("PUT", "/connections/redis", { type: "redis", url: `redis://127.0.0.1:${await freePort()}` });
  await on.weir.call("PUT", "/connections/hbase", { type: "hbase", url: `http://127.0.0.1:${await freePort()}` });
  await on.visit("/new/mapping", async (visitor, page) => {
    for (const connection of ["redis", "hbase"]) {
      await visitor.option("to.connection").selectOption(connection);
      const label = (option: string): Promise<string | null> => visitor.option(option).getAttribute("aria-label");
      assert.deepEqual([await label("to.key"), await label("key")], ["Key template", "Key"]);
      assert.equal(await page.getByLabel("Key", { exact: true }).count(), 1);
    }
  });
});

test("all of a mapping's refused rows can be seen and searched, and their count clears", async () => {
  const { weir } = on;
  await weir.call("PUT", "/connections/store", { type: "postgres", url: weir.shopUrl });
  await weir.shop("create table prices (item text, price int constraint fair check (price < 100))");
  await weir.send("prices", [
    ...upTo(58).map((n) => ({ item: `Gold ${n}`, price: 500 })),
    { item: "黄金", price: 500 },
    '{"item":"\\u9ec4\\u91d1","price":200}',
  ]);
  await weir.call("PUT", "/sink-mappings/prices", {
    from: { stream: "prices" },
    to: { connection: "store", table: "prices" },
  });
  await on.visit("/mappings/prices", async (visitor, page) => {
    const rows = (count: number): Promise<void> =>
      eventually(async () => assert.equal(await page.locator("tbody tr").count(), count));
    await visitor.reads(".stat:has-text('Refused') dd", ["60"]);
    await rows(50);
    await visitor.press("Older");
    await rows(10);
    await page.getByLabel("Search").fill("黄金");
    await page.keyboard.press("Enter");
    await rows(2);
    await visitor.photograph("mapping-letters");
    const file = await page.request.get((await page.getByRole("link", { name: "JSON" }).getAttribute("href")) ?? "");
    assert.equal((await file.text()).trim().split("\n").length, 2);

    await weir.shop("alter table prices drop constraint fair, add constraint fair check (price < 300)");
    await visitor.press("Try them again");
    await visitor.reads(".stat:has-text('Refused') dd", ["59"]);
    await weir.shop("alter table prices drop constraint fair");
    await visitor.press("Try them again");
    await visitor.reads(".stat:has-text('Refused') dd", ["0"]);
    await visitor.sees(".empty", "The store has refused nothing");
  });
  assert.equal(await weir.shop("select count(*) from prices"), "60");
});

test("dead letters are found in any letter case and spelling, and a download says what it lacks", async () => {
  const { weir } = on;
  await weir.deploy("strict", revenue("strict"));
  const records = ['{"ts":"soon","city":"\\u4e0a\\u6d77"}', '{"ts":"2026-03-01","city":"ÅLESUND","amount":"a.b"}'];
  await weir.send("strict-in", [...upTo(10_000).map((n) => `line ${n}`), ...records]);
  await on.visit("/topologies/strict/dead-letters", async (visitor, page) => {
    await visitor.reads(".stat dd", ["10,002"]);
    await visitor.sees("main", "Only the newest 10000 are kept.");
    const message = await page.locator("tbody tr:first-child td:nth-child(3)").innerText();
    const searches = { 上海: [records[0]], ålesund: [records[1]], [message.toUpperCase()]: [records[1]], "line .": [] };
    for (const [search, found] of Object.entries(searches)) {
      await page.goto(`/topologies/strict/dead-letters?search=${encodeURIComponent(search)}`);
      assert.deepEqual(await page.locator(".record").allInnerTexts(), found, search);
    }
    const file = await page.request.get("/api/v1/topologies/strict/dead-letters/download?format=jsonl");
    assert.match(file.headers()["content-disposition"] ?? "", /strict-dead-letters-newest-10000-of-10002\.jsonl/);
    assert.equal((await file.text()).trim().split("\n").length, 10_000);
  });
});

test("every record of a stream can be paged to, backward and forward", async () => {
  await on.weir.call("PUT", "/streams/log", { partitions: 2 });
  await on.weir.call("POST", "/streams/log/records?partition=0", "first");
  await on.weir.call("POST", "/streams/log/records?partition=1", upTo(120).join("\n"));
  await on.visit("/streams/log", async (visitor, page) => {
    const offsets = (from: number, count: number): string[] => upTo(count).map((n) => `1:${from + n}`);
    const shows = async (rows: string[], links: string[]): Promise<void> => {
      await visitor.reads("tbody td:first-child", rows);
      await visitor.reads("main footer a", links);
    };
    await shows(offsets(70, 50).reverse(), ["Older · Partition 0", "Older · Partition 1"]);
    await visitor.press("Older · Partition 1");
    await shows(offsets(20, 50).reverse(), ["Older"]);
    await visitor.press("Older");
    await shows(offsets(0, 20).reverse(), []);
    await page.getByLabel("From offset").fill("30");
    await visitor.press("Read");
    await shows(offsets(30, 50), ["Newer"]);
    await visitor.press("Newer");
    await shows(offsets(80, 40), []);
  });
});

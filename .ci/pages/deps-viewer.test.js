// The page of `simpler deps-viewer`.

const assert = require("node:assert/strict");
const fs = require("node:fs");
const { before, test } = require("node:test");
const { HALF, MARKUP_NAME, NARROW, leaveAndReturn, scratch, screenshot, simpler, withPage, written } = require("./browser");

const shown = (page, name) => page.locator(`output[name=${name}]`).textContent();
const labels = (page) => written(page, "canvas");
const label = async (page, start) => (await labels(page)).find(({ text }) => text.startsWith(start));
const near = (a, b) => assert.ok(Math.abs(a - b) < 2, `${a} is not near ${b}`);

/** Writes a page, and gives its name. */
function draw(input, flags = "") {
  simpler(`deps-viewer ${input} --format html -o page.html ${flags}`.trim());
  return "page.html";
}

/** Writes a graph in which task n runs function n. */
function graph(name, edges) {
  const tasks = [...new Set(edges.flat())].map((id) => ({ task_id: id, kernel_ids: [id, -1, -1] }));
  const rows = edges.map(([pred, succ]) => ({ pred, succ, source: "explicit" }));
  fs.writeFileSync(scratch(name), JSON.stringify({ tasks, edges: rows }));
}

before(() => {
  graph("triangle.json", [[0, 1], [1, 2], [0, 2]]);
  fs.writeFileSync(scratch("name_map.json"), JSON.stringify({ 0: "first", 1: MARKUP_NAME, 2: "last" }));
});

test("a kernel named <script> shows as text", () =>
  withPage(draw("triangle.json"), {}, async (page) => {
    const { text, x, y } = await label(page, "<script>");
    assert.equal(text, MARKUP_NAME);
    await page.mouse.click(x, y);
    assert.equal(await page.locator("aside h2").textContent(), `t1 ${MARKUP_NAME}`);
    await page.getByRole("button", { name: "t2 last" }).click();
    assert.equal(await page.getByRole("button", { name: `t1 ${MARKUP_NAME}` }).count(), 1);
    assert.equal(await page.locator("img, aside script").count(), 0);
    await screenshot(page, "graph-names");
  }));

test("the wheel zooms about the pointer, a drag pans, and Fit undoes both", () =>
  withPage(draw("triangle.json"), {}, async (page) => {
    const ends = async () => [await label(page, "first"), await label(page, "last")];
    const [first, last] = await ends();
    await page.mouse.move(first.x, first.y);
    await page.mouse.wheel(0, 150);
    await page.getByText("88.4%").waitFor();
    const zoomed = await ends();
    near(zoomed[0].x, first.x);
    near(zoomed[1].x, first.x + (last.x - first.x) / Math.SQRT2);
    await page.mouse.down();
    await page.mouse.move(first.x + 50, first.y + 30);
    await page.mouse.up();
    near((await ends())[1].x, zoomed[1].x + 50);
    near((await ends())[1].y, zoomed[1].y + 30);
    await page.getByRole("button", { name: "Fit" }).click();
    assert.deepEqual(await ends(), [first, last]);
  }));

test("the page opens in the mode and direction asked for", async () => {
  for (const [direction, axis, sign] of [["LR", "x", 1], ["RL", "x", -1], ["TB", "y", 1], ["BT", "y", -1]]) {
    await withPage(draw("triangle.json", `--edge-mode reduced --direction ${direction}`), {}, async (page) => {
      assert.ok(sign * ((await label(page, "last"))[axis] - (await label(page, "first"))[axis]) > 100, direction);
      assert.equal(await shown(page, "counts"), "3 tasks, 2 edges");
      await page.getByLabel("Edges").selectOption("Redundant edges");
      await page.getByText("3 tasks, 1 edge", { exact: true }).waitFor();
    });
  }
});

test("the keys work on load, and after following a neighbour", () =>
  withPage(draw("triangle.json"), {}, async (page) => {
    const fitted = await shown(page, "zoom");
    await page.keyboard.press("/");
    await page.keyboard.type("first");
    await page.getByRole("button", { name: "t2 last" }).click();
    await page.keyboard.press("Escape");
    assert.ok(await page.locator("aside").isHidden());
    await page.getByLabel("Zoom in").click();
    await page.getByLabel("Zoom in").evaluate((button) => button.blur());
    await page.keyboard.press("f");
    await labels(page);
    assert.equal(await shown(page, "zoom"), fitted);
    await page.keyboard.press("/");
    await page.keyboard.type("last");
    assert.equal(await page.locator("aside h2").textContent(), "t2 last");
  }));

test("after Back, the picture is as the controls say", () =>
  withPage(draw("triangle.json"), {}, async (page) => {
    await page.getByLabel("Edges").selectOption("Redundant edges");
    await page.getByLabel("Search the graph").fill("last");
    await leaveAndReturn(page);
    assert.equal(await page.getByLabel("Edges").inputValue(), "redundant");
    assert.equal(await shown(page, "counts"), "3 tasks, 1 edge");
    assert.equal(await page.getByLabel("Search the graph").inputValue(), "last");
    assert.equal(await page.locator("aside h2").textContent(), "t2 last");
  }));

test("a task shows its label, its site, its predicate, each edge's reason, and the tasks behind a join", () => {
  const join = String(4n << 32n);
  const view = { tensor_id: "1", dtype: "INT32", shape: [1], start_offset: 0, strides: [1] };
  const task = (id, more) => ({ task_id: id, kernel_ids: [0, -1, -1], ...more });
  const uses = (pred, reason, arg) => ({
    ...Object.fromEntries(Object.entries(view).map(([key, value]) => [`consumer_${key}`, value])),
    ...{ producer_shape: [1], producer_start_offset: 0, producer_strides: [1], overlap: "covered" },
    ...{ pred, succ: "9", source: "tensormap", tensor_id: "1", reason, arg },
  });
  const args = [{ idx: 0, type: "OUTPUT_EXISTING", label: "logits", ...view }, { idx: 1, type: "PREDICATE", ...view }];
  const deps = {
    lost_records: 0,
    tensors: [{ tensor_id: "1", buffer_addr: "4096", version: 0, dtype: "INT32", buffer_numel: 1 }],
    tasks: [
      ...["1", "2", "3", "4"].map((id) => task(id)),
      task(join, { kernel_ids: [-1, -1, -1], join: true }),
      task("9", { label: "lm_head", site: "model.rs:7", args }),
    ],
    edges: [
      ...["1", "2"].map((pred) => ({ pred, succ: join, source: "explicit" })),
      uses(join, "write_after_read", 0),
      uses("3", "predicate", 1),
      uses("4", "write_after_write", 0),
    ],
  };
  fs.writeFileSync(scratch("reasons.json"), JSON.stringify(deps));
  return withPage(draw("reasons.json"), {}, async (page) => {
    assert.ok(await label(page, "join"));
    for (const query of ["LM_HEAD", "logits", "model.rs:7"]) {
      await page.getByLabel("Search the graph").fill(query);
      assert.equal(await shown(page, "found"), "Match 1 of 1", query);
    }
    const panel = await page.locator("aside").innerText();
    assert.match(panel, /t9 lm_head \(first\)\s+Submitted at model\.rs:7[^]*runs only if its predicate holds/);
    assert.deepEqual(await page.locator(".producers li p").allTextContents(), [
      "predicate, argument 1",
      "write after write (reused memory), argument 0",
      "through a join",
      "through a join",
    ]);
    await screenshot(page, "graph-reasons");
  });
});

test("a graph with cycles is drawn, under a warning", () => {
  graph("cycle.json", [[0, 1], [1, 2], [2, 0], [3, 3]]);
  return withPage(draw("cycle.json"), {}, async (page) => {
    assert.match(await page.locator(".warning").textContent(), /has a cycle/);
    assert.equal(await shown(page, "counts"), "4 tasks, 4 edges");
    assert.equal((await labels(page)).length, 8);
    await screenshot(page, "graph-cycle");
  });
});

test("a run's graph lists arguments and can be searched, in any window", async () => {
  simpler("run paged-attention --enable-dep-gen --output-prefix attention");
  const { nodes } = JSON.parse(simpler("deps-viewer attention --json"));
  const count = nodes.filter(({ name }) => /softmax/i.test(name)).length;
  assert.ok(count > 1);
  for (const [name, options] of Object.entries({ wide: {}, half: { viewport: HALF }, narrow: { viewport: NARROW, colorScheme: "dark" } })) {
    await withPage(draw("attention"), options, async (page) => {
      await screenshot(page, `graph-${name}`);
      await page.getByLabel("Search the graph").fill("SoftMax");
      for (const key of ["Enter", "Shift+Enter"]) await page.keyboard.press(key);
      assert.equal(await shown(page, "found"), `Match ${count} of ${count}`);
      assert.match(await page.locator("aside h2").textContent(), /softmax/i);
      assert.equal(await label(page, "0 INPUT"), undefined);
      await page.getByLabel("Arguments").check();
      assert.ok(await label(page, "0 INPUT"));
      await screenshot(page, `graph-${name}-arguments`);
    });
  }
});

test("one task of 100,000 is found, and only those in view are drawn", () => {
  simpler("run synthetic --set shape=random --set tasks=100000 --enable-dep-gen --output-prefix large");
  return withPage(draw("large"), {}, async (page) => {
    assert.match(await shown(page, "counts"), /^100000 tasks/);
    await page.getByRole("button", { name: "Fit" }).click();
    await screenshot(page, "graph-large");
    await page.getByLabel("Search the graph").fill("87654");
    await page.keyboard.press("Enter");
    const inView = await labels(page);
    assert.ok(inView.some(({ text }) => text.includes("87654")) && inView.length < 1000);
    await screenshot(page, "graph-large-found");
  });
});

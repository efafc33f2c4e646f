// The page of `simpler deps-viewer`.

const assert = require("node:assert/strict");
const fs = require("node:fs");
const { before, test } = require("node:test");
const { MARKUP_NAME, NARROW, scratch, screenshot, simpler, withPage, written } = require("./browser");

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
    assert.equal(await page.locator("aside h2").textContent(), MARKUP_NAME);
    await page.getByRole("button", { name: "2 last" }).click();
    assert.equal(await page.getByRole("button", { name: `1 ${MARKUP_NAME}` }).count(), 1);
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
  for (const [name, options] of Object.entries({ wide: {}, narrow: { viewport: NARROW, colorScheme: "dark" } })) {
    await withPage(draw("attention"), options, async (page) => {
      await screenshot(page, `graph-${name}`);
      await page.getByLabel("Search").fill("SoftMax");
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
    assert.match(await shown(page, "counts"), /^100,\d{3} tasks/);
    await page.getByRole("button", { name: "Fit" }).click();
    await screenshot(page, "graph-large");
    await page.getByLabel("Search").fill("87654");
    await page.keyboard.press("Enter");
    const inView = await labels(page);
    assert.ok(inView.some(({ text }) => text.includes("87654")) && inView.length < 1000);
    await screenshot(page, "graph-large-found");
  });
});

// The page of `simpler report`.

const assert = require("node:assert/strict");
const fs = require("node:fs");
const { before, test } = require("node:test");
const { HALF, MARKUP_NAME, NARROW, editJson, isInView, leaveAndReturn } = require("./browser");
const { scratch, screenshot, settle, simpler, withPage, written } = require("./browser");

const CANVAS = ".timeline canvas";
const control = (page, name) => page.locator(`.timeline [name=${name}]`);
const labels = async (page) => (await written(page, CANVAS)).map(({ text }) => text);
const ticks = async (page) => (await labels(page)).filter((text) => /^[\d.]+( .?s)?$/.test(text));
const profile = (flags, folder) => simpler(`run ${flags} --profile --sim-clock virtual --output-prefix ${folder}`);
const summary = (folder) => JSON.parse(simpler(`report ${folder} --json`));
const text = (page, place) => page.locator(place).first().textContent();
const selected = (page) => text(page, ".task h2");
const CHAIN = "synthetic --set shape=chain --set tasks=4";

/** Where the timeline has written a slice's name, once it is in the window. */
async function slice(page, place) {
  await page.locator(".timeline").evaluate((it) => it.scrollIntoView());
  // Where text lies in the window is noted when it is drawn.
  await control(page, "fit").click();
  const found = (await written(page, CANVAS)).filter((it) => it.text.startsWith("<script>"));
  return found.sort((a, b) => a.x - b.x)[place];
}

before(() => {
  profile("paged-attention --set batch=16 --set dim=32 --set block=32 --set context=256 --dump-args 3", "attention");
  profile(`${CHAIN} --set kernel_ns=100000 --dump-args 2`, "chain");
  fs.writeFileSync(scratch("chain/name_map.json"), JSON.stringify({ 0: MARKUP_NAME }));
  simpler("report chain");
});

test("a kernel named <script> shows as text", () =>
  withPage("chain/report.html", {}, async (page) => {
    const { text, x, y } = await slice(page, 0);
    assert.equal(text, MARKUP_NAME);
    await page.mouse.click(x + 5, y);
    assert.equal(await selected(page), `r1t0 ${MARKUP_NAME}`);
    for (const place of [".losses", ".timeline .keys >> nth=0", "#kernel .answer", ".kernels:not(.bounds) table", "#arguments table"]) {
      assert.ok((await page.locator(place).textContent()).includes(MARKUP_NAME), place);
    }
    assert.equal(await page.locator("img, script:not([type])").count(), 0);
  }));

test("the timeline zooms by button and wheel, pans, and fits again", () =>
  withPage("chain/report.html", {}, async (page) => {
    const whole = await ticks(page);
    assert.deepEqual(whole.slice(0, 3), ["0", "50 us", "100 us"]);
    await control(page, "in").click();
    const half = await ticks(page);
    assert.ok(half.includes("220 us") && !half.includes("0"), String(half));
    await page.locator(CANVAS).click();
    await page.mouse.down();
    await page.mouse.move(1270, 0);
    await page.mouse.up();
    assert.equal((await ticks(page))[0], "0");
    await control(page, "fit").click();
    assert.deepEqual(await ticks(page), whole);
    await page.locator(CANVAS).click();
    await page.keyboard.down("Control");
    await page.mouse.wheel(0, -300);
    await page.waitForFunction((it) => !document.querySelector(it).written.some(({ text }) => text === "0"), CANVAS);
  }));

test("search counts the matches and goes to each in time", () =>
  withPage("chain/report.html", {}, async (page) => {
    const [search, found] = [control(page, "search"), control(page, "found")];
    await search.fill("SCRIPT");
    assert.equal(await found.textContent(), "4 tasks; Enter goes to each");
    await search.press("Enter");
    await search.press("Enter");
    assert.match(await selected(page), /^r1t1 /);
    assert.match(await text(page, ".task .ran"), /^Ran for 100 us from .* on core AIV \d+, on the critical path$/);
    await search.fill("r1t3");
    assert.equal(await found.textContent(), "Match 1 of 1");
    await search.fill("nothing");
    assert.equal(await found.textContent(), "0 tasks");
  }));

test("the whole page fits any window, folded or not", async () => {
  const windows = { wide: {}, half: { viewport: HALF }, narrow: { viewport: NARROW, colorScheme: "dark" } };
  for (const [name, options] of Object.entries(windows)) {
    await withPage("attention/report.html", options, async (page) => {
      assert.equal(await page.locator(".losses li").count(), 3);
      assert.equal(await page.locator(".question .answer").count(), 8);
      assert.ok((await written(page, ".graph canvas")).length > 0);
      await screenshot(page, `report-${name}`, true);
      await page.locator("details").evaluateAll((all) => all.forEach((it) => (it.open = true)));
      assert.equal(await page.locator("pre").count(), 0);
      assert.ok((await page.locator("#scheduler details table").count()) > 3);
      await screenshot(page, `report-${name}-unfolded`, true);
    });
  }
});

test("a page with only a log names the flags", async () => {
  fs.mkdirSync(scratch("log"));
  fs.copyFileSync(scratch("chain/run.log"), scratch("log/run.log"));
  simpler("report log");
  await withPage("log/report.html", {}, async (page) => {
    assert.equal(await page.locator(".needs kbd").count(), 7);
    await screenshot(page, "report-log");
  });
});

test("a clicked task stays picked, and the timeline, the tables and the graph all follow it", () =>
  withPage("chain/report.html", {}, async (page) => {
    const [second, last] = [await slice(page, 1), await slice(page, 3)];
    await page.mouse.click(second.x + 5, second.y);
    await page.mouse.move(last.x + 5, last.y);
    assert.match(await control(page, "pointed").textContent(), /^r1t3 /);
    assert.match(await selected(page), /^r1t1 /);
    assert.match(await text(page, ".producers li"), /^r1t0 .*read after write/);
    assert.equal(await text(page, ".slowest .selected td"), "r1t1");
    assert.equal(await page.locator(".kernels:not(.bounds) .selected").count(), 1);

    await page.locator(".graph").evaluate((it) => it.scrollIntoView());
    await page.locator(".graph [name=fit]").click();
    const box = (await written(page, ".graph canvas")).find((it) => it.text.startsWith("r1t3"));
    await page.mouse.click(box.x, box.y);
    assert.equal(await text(page, ".slowest .selected td"), "r1t3");
    assert.ok(!(await ticks(page)).includes("0"));
    await page.locator(".producers li button").click();
    assert.match(await selected(page), /^r1t2 /);
    await page.locator(".kernels:not(.bounds) td button").last().click();
    assert.ok((await selected(page)).startsWith(await text(page, ".kernels:not(.bounds) td button >> nth=-1")));
  }));

test("both searches take every spelling of a task, and show the answer in the window", async () => {
  for (const [name, options] of Object.entries({ wide: {}, half: { viewport: HALF } })) {
    await withPage("attention/report.html", options, async (page) => {
      const id = (2n << 32n) + 176n;
      for (const view of ["timeline", "graph"]) {
        for (const query of ["r2t176", "R2T176", "(2, 176)", "2:176", `${id}`, `0x${id.toString(16)}`]) {
          await page.keyboard.press("Escape");
          await page.getByLabel(`Search the ${view}`).fill(query);
          await page.keyboard.press("Enter");
          assert.match(await selected(page), /^r2t176 /, query);
        }
        for (const place of [".task h2", ".producers h3", `.${view} canvas`, `.${view} [name=found]`]) {
          assert.ok(await isInView(page.locator(place)), place);
        }
        await screenshot(page, `report-${name}-${view}-picked`);
      }
    });
  }
});

test("the wheel still scrolls the page after a click, and the keys work from anywhere", () =>
  withPage("attention/report.html", {}, async (page) => {
    await page.keyboard.press("/");
    await page.keyboard.type("r2t176");
    assert.match(await selected(page), /^r2t176 /);
    await page.keyboard.press("Escape");
    assert.ok(await page.locator(".task").isHidden());
    await page.keyboard.press("f");
    assert.equal((await ticks(page))[0], "0");
    for (const canvas of [CANVAS, ".graph canvas"]) {
      await page.locator(canvas).click();
      const before = await page.evaluate(() => scrollY);
      await page.mouse.wheel(0, -200);
      await page.waitForFunction((y) => scrollY < y, before);
    }
  }));

test("after Back, the views are as the controls say", () =>
  withPage("attention/report.html", {}, async (page) => {
    await page.getByLabel("Extent").selectOption("near");
    await page.getByRole("link", { name: "Timeline" }).click();
    await control(page, "search").fill("r2t176");
    await leaveAndReturn(page);
    assert.equal(await control(page, "search").inputValue(), "r2t176");
    assert.match(await selected(page), /^r2t176 /);
    assert.match(await text(page, ".graph [name=counts]"), /around r2t176$/);
  }));

test("the spans under host or device are those of the bars", async () => {
  simpler("run vector --rounds 5 --capture-round 3 --profile --output-prefix rounds");
  for (const folder of ["rounds", "attention"]) {
    await withPage(`${folder}/report.html`, {}, async (page) => {
      const cells = (place) => page.locator(`#host ${place}`).allTextContents();
      const [bars, spans] = [await cells(".bars span"), await cells("details td")];
      for (const [bar, span] of [["Device: all", "device_wall"], ["Host: copy in", "bind.args"]]) {
        assert.equal(spans[spans.findIndex((it) => it.endsWith(span)) + 1], bars[bars.indexOf(bar) + 1]);
      }
      assert.equal(spans.includes("chip.run"), folder === "rounds");
    });
  }
});

test("the text and the pictures agree on the count, the longest chain and the kernel to tune", async () => {
  profile("mixed --set blocks=8", "mixed");
  profile("paged-attention --set dim=32 --set block=32 --set context=256", "undumped");
  for (const folder of ["undumped", "mixed"]) {
    const { task_counts: counts, longest_chain: chain, best_kernel: best } = summary(folder);
    await withPage(`${folder}/report.html`, {}, async (page) => {
      for (const place of ["#timeline .answer", "#graph .answer", ".graph [name=counts]"]) {
        assert.ok((await text(page, place)).startsWith(`${counts.tasks} tasks`), place);
      }
      assert.match(await text(page, "#graph .answer"), new RegExp(`\\b${chain.tasks}\\b.*longest chain|longest chain.* ${chain.tasks}\\b`));
      assert.equal(await text(page, ".graph span:has(> .chain)"), `The longest chain by time: ${chain.tasks} tasks`);
      assert.ok(best || folder === "mixed");
      if (!best) return;
      assert.equal(await text(page, ".kernels:not(.bounds) table:last-of-type td"), best);
      assert.ok((await text(page, "#kernel .answer")).startsWith(best));
    });
  }
});

test("tables group by label, a search finds one, and reused memory is named", () => {
  profile(`${CHAIN} --set kernel_ns=100000`, "labels");
  editJson("labels/deps.json", ({ tasks, edges }) => {
    tasks.forEach((task, place) => (task.label = place < 3 ? "attention" : "lm_head"));
    for (const edge of edges) edge.reason = "write_after_read";
  });
  simpler("report labels");
  return withPage("labels/report.html", {}, async (page) => {
    assert.match(await text(page, ".reuse p"), /^Waiting to reuse memory/);
    await screenshot(page, "report-reuse");
    const table = page.locator(".kernels:not(.bounds) table").first();
    assert.deepEqual(await table.locator("td:nth-child(-n+2)").allTextContents(), ["attention", "3", "lm_head", "1"]);
    await table.getByRole("button", { name: "lm_head" }).click();
    await control(page, "search").press("Enter");
    assert.match(await selected(page), /^r1t3 lm_head \(/);
    assert.match(await text(page, ".producers li"), /^r1t2 attention .*write after read/);
    assert.equal(await table.locator(".selected td").first().textContent(), "lm_head");
    await screenshot(page, "report-labels");
  });
});

test("a failed run's headline is its failure, and no flag that was on is advised", () => {
  assert.throws(() => profile("paged-attention --ring-heap 4KiB", "failed"));
  return withPage("failed/report.html", {}, async (page) => {
    assert.match(await text(page, ".pane > p"), /^The run failed: .*heap/);
    assert.equal(await page.locator(".losses, .needs").count(), 0);
    await screenshot(page, "report-failed", true);
  });
});

test("no colour has two meanings, and a ring with room is not red", () =>
  withPage("attention/report.html", {}, async (page) => {
    const colours = await page.evaluate(() => {
      const names = [...document.styleSheets[0].cssRules].flatMap((rule) => [...(rule.style ?? [])]);
      const meant = new Set(names.filter((name) => /^--(by-|kernel|other|picked$|.*bar$)/.test(name)));
      return [...meant].map((name) => [name, getComputedStyle(document.body).getPropertyValue(name)]);
    });
    assert.equal(new Set(colours.map(([, value]) => value)).size, colours.length);
    const channels = (value) => [1, 3, 5].map((at) => parseInt(value.slice(at, at + 2), 16));
    for (const [name, value] of colours) {
      const [red, green, blue] = channels(value);
      const isCool = red < Math.max(green, blue) && Math.max(red, green, blue) - Math.min(red, green, blue) > 32;
      assert.equal(isCool, /kernel|other/.test(name), name);
    }
    assert.match(await text(page, "#rings .answer"), /^ample room/);
    assert.ok((await page.locator("#rings .bars rect").count()) > 0);
    assert.equal(await page.locator("#rings .bars rect[class]").count(), 0);
  }));

test("chips are side by side, and each can be shown with its timeline and its host times", async () => {
  profile("matmul --set m=256 --set k=128 --set n=128 --device 0-3", "chips");
  for (const [name, options] of Object.entries({ wide: {}, half: { viewport: HALF } })) {
    await withPage("chips/report.html", options, async (page) => {
      assert.equal(await page.locator(".parts .activity:has(path)").count(), 4);
      for (const rank of [0, 3, 1]) {
        await page.locator(".parts .activity").nth(rank).click();
        assert.equal(await page.locator(".pane").getAttribute("data-part"), `rank${rank}/d0`);
        assert.equal(await page.locator("select[name=part]").inputValue(), `rank${rank}/d0`);
        assert.equal((await ticks(page))[0], "0");
        assert.equal(await page.locator("#host .needs").count(), 0);
      }
      await screenshot(page, `report-chips-${name}`);
    });
  }
});

test("steps share one scale, and the selection follows from one to another", () => {
  [100000, 300000, 100000].forEach((ns, step) => profile(`${CHAIN} --set kernel_ns=${ns}`, `steps/step${step}`));
  simpler("report steps");
  return withPage("steps/report.html", {}, async (page) => {
    assert.match(await text(page, ".finding"), /^step1 is the slowest/);
    const widths = await page.locator(".activity path").evaluateAll((all) => all.map((it) => it.getBBox().width));
    assert.ok(Math.abs(widths[1] / widths[0] - 3) < 0.3, String(widths));
    await page.getByText("side by side").click();
    await screenshot(page, "report-steps");
    await control(page, "search").fill("r1t2");
    assert.match(await text(page, ".task .ran"), /^Ran for 300 us/);
    await page.locator("select[name=part]").selectOption("step2");
    assert.match(await text(page, ".task .ran"), /^Ran for 100 us/);
    await screenshot(page, "report-steps-switched");
    await leaveAndReturn(page);
    assert.equal(await page.locator(".pane").getAttribute("data-part"), "step2");
  });
});

for (const count of [30000, 100000]) {
  test(`the producers of the slowest of ${count} tasks are named, on a page of under 40 bytes a task`, () => {
    const folder = `large${count}`;
    simpler(`run synthetic --set shape=random --set tasks=${count} --enable-chip-swimlane 1 --enable-dep-gen --output-prefix ${folder}`);
    simpler(`report ${folder}`);
    assert.ok(fs.statSync(scratch(`${folder}/report.html`)).size < 40 * count);
    const { edges, tasks } = JSON.parse(fs.readFileSync(scratch(`${folder}/deps.json`), "utf8"));
    const joins = new Set(tasks.filter((it) => it.join).map((it) => it.task_id));
    const before = (id) => edges.filter((it) => it.succ === id).flatMap(({ pred }) => (joins.has(pred) ? before(pred) : pred));
    return withPage(`${folder}/report.html`, {}, async (page) => {
      await page.locator(".slowest td button").first().click();
      const [, id] = /id (\d+)/.exec(await text(page, ".task .faint"));
      const names = new Set(before(id).map((it) => `r${BigInt(it) >> 32n}t${BigInt(it) & 0xffffffffn}`));
      const listed = await page.locator(".producers li button").allTextContents();
      assert.deepEqual(new Set(listed.map((it) => it.split(" ")[0])), names);
      await page.locator(".timeline").evaluate((it) => it.scrollIntoView());
      await screenshot(page, `report-${count}`);
      await page.locator(".graph").evaluate((it) => it.scrollIntoView());
      await page.locator(".graph [name=fit]").click();
      await settle(page);
      const own = (await selected(page)).split(" ")[0];
      assert.ok((await text(page, ".graph [name=counts]")).endsWith(`around ${own}`));
      await screenshot(page, `report-${count}-graph`);
    });
  });
}

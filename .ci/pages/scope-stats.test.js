// The page of `simpler scope-stats-plot`.

const assert = require("node:assert/strict");
const { before, test } = require("node:test");
const { HALF, NARROW, screenshot, simpler, withPage } = require("./browser");

const WORKLOAD = "run paged-attention --set batch=16 --set dim=16 --set block=16 --set context=128 --sim-clock virtual";
const PAGE = "run/scope_stats/scope_stats.html";

before(() => {
  simpler(`${WORKLOAD} --enable-scope-stats --output-prefix run`);
  simpler("scope-stats-plot run");
});

test("the charts are drawn as lines, in any window", async () => {
  for (const [name, options] of Object.entries({ wide: {}, narrow: { viewport: NARROW, colorScheme: "dark" } })) {
    await withPage(PAGE, options, async (page) => {
      const line = page.locator("path.live").first();
      assert.equal(await line.evaluate((path) => getComputedStyle(path).fill), "none");
      await screenshot(page, `scope-stats-${name}`, true);
    });
  }
});

test("at 720 px every column is in view, and no word is broken", () =>
  withPage(PAGE, { viewport: HALF }, async (page) => {
    const faults = await page.locator("table").evaluateAll((tables) =>
      tables.flatMap((table) => {
        const broken = [...table.querySelectorAll("td, th")].flatMap(({ firstChild: text }) =>
          [...text.data.matchAll(/[\w.:]+/g)].filter(({ 0: word, index }) => {
            const range = new Range();
            range.setStart(text, index);
            range.setEnd(text, index + word.length);
            return range.getClientRects().length > 1;
          }),
        );
        return [...broken.map(String), ...(table.scrollWidth > table.clientWidth ? ["cut off"] : [])];
      }),
    );
    assert.deepEqual(faults, []);
    await screenshot(page, "scope-stats-half", true);
  }));

test("the ring sizes that the page offers cost no virtual time", () => {
  const stencil = "run synthetic --set tasks=1000 --set kernel_ns=20000 --sim-clock virtual";
  const length = (flags) => /in (\S+) of virtual time/.exec(simpler(`${stencil} ${flags}`.trim()))[1];
  length("--enable-scope-stats --output-prefix stencil");
  simpler("scope-stats-plot stencil");
  return withPage("stencil/scope_stats/scope_stats.html", {}, async (page) => {
    const offered = await page.locator("code").textContent();
    assert.match(offered, /^--ring-task-window 4,/);
    assert.equal(length(offered), length(""));
  });
});

test("rings that are sized from the graph raise no alarm, here or in the report", async () => {
  simpler("run vector --runtime host_build_graph --profile --output-prefix built");
  simpler("scope-stats-plot built");
  for (const [name, place] of [["built/scope_stats/scope_stats.html", "body"], ["built/report.html", "#rings"]]) {
    await withPage(name, {}, async (page) => {
      const text = await page.locator(place).textContent();
      assert.match(text, /sized the rings from it/);
      assert.doesNotMatch(text, /at the limit|100\.0+%/);
      assert.equal(await page.locator(place).locator(".danger, .warning, .capacity").count(), 0);
      if (place === "body") await screenshot(page, "scope-stats-host-built", true);
    });
  }
});

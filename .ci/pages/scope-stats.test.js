// The page of `simpler scope-stats-plot`.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { NARROW, screenshot, simpler, withPage } = require("./browser");

test("the charts are drawn as lines, in any window", async () => {
  simpler("run paged-attention --enable-scope-stats --output-prefix run");
  simpler("scope-stats-plot run --out-dir .");
  for (const [name, options] of Object.entries({ wide: {}, narrow: { viewport: NARROW, colorScheme: "dark" } })) {
    await withPage("scope_stats.html", options, async (page) => {
      const line = page.locator("path.live").first();
      assert.equal(await line.evaluate((path) => getComputedStyle(path).fill), "none");
      await screenshot(page, `scope-stats-${name}`);
    });
  }
});

// The page of `simpler report`.

const assert = require("node:assert/strict");
const fs = require("node:fs");
const { before, test } = require("node:test");
const { MARKUP_NAME, NARROW, scratch, screenshot, simpler, withPage, written } = require("./browser");

const CANVAS = ".timeline canvas";
const control = (page, name) => page.locator(`.timeline [name=${name}]`);
const labels = async (page) => (await written(page, CANVAS)).map(({ text }) => text);
const ticks = async (page) => (await labels(page)).filter((text) => /^[\d.]+( .?s)?$/.test(text));
const profile = (flags, folder) => simpler(`run ${flags} --profile --sim-clock virtual --output-prefix ${folder}`);

before(() => {
  profile("synthetic --set shape=chain --set tasks=4 --set kernel_ns=100000 --dump-args 2", "chain");
  fs.writeFileSync(scratch("chain/name_map.json"), JSON.stringify({ 0: MARKUP_NAME }));
  simpler("report chain");
});

test("a kernel named <script> shows as text", () =>
  withPage("chain/report.html", {}, async (page) => {
    await page.locator(CANVAS).scrollIntoViewIfNeeded();
    // Where text lies in the window is noted when it is drawn.
    await control(page, "fit").click();
    const { text, x, y } = (await written(page, CANVAS)).find((it) => it.text.startsWith("<script>"));
    assert.equal(text, MARKUP_NAME);
    await page.mouse.move(x + 5, y);
    assert.ok((await control(page, "picked").textContent()).startsWith(`${MARKUP_NAME} (r1t`));
    for (const place of [".losses", ".timeline .keys >> nth=0", "#kernel .answer", "#kernel table", "#arguments table"]) {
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
    await page.mouse.wheel(0, -300);
    await page.waitForFunction((it) => !document.querySelector(it).written.some(({ text }) => text === "0"), CANVAS);
  }));

test("search counts the matches and goes to each in time", () =>
  withPage("chain/report.html", {}, async (page) => {
    const [search, found] = [control(page, "search"), control(page, "found")];
    await search.fill("SCRIPT");
    assert.equal(await found.textContent(), "4 runs; Enter goes to each");
    await search.press("Enter");
    await search.press("Enter");
    assert.match(await control(page, "picked").textContent(), /\(r1t1\) on AIV \d+: 100 us, .* on the critical path$/);
    await search.fill("r1t3");
    assert.equal(await found.textContent(), "1 run; Enter goes to each");
    await search.fill("nothing");
    assert.equal(await found.textContent(), "0 runs");
  }));

test("the whole page fits any window, folded or not", async () => {
  profile("paged-attention --dump-args 2", "attention");
  for (const [name, options] of Object.entries({ wide: {}, narrow: { viewport: NARROW, colorScheme: "dark" } })) {
    await withPage("attention/report.html", options, async (page) => {
      assert.equal(await page.locator(".losses li").count(), 3);
      assert.equal(await page.locator(".question .answer").count(), 8);
      assert.ok((await written(page, ".graph canvas")).length > 0);
      await screenshot(page, `report-${name}`);
      await page.locator("details").evaluateAll((all) => all.forEach((it) => (it.open = true)));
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

// What the tests of every page share: a scratch folder, the command, and a browser that is watched.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { after } = require("node:test");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

/** A name that would act if a page took it for markup. */
const MARKUP_NAME = `<script>a()</script><img src=b>"'&lt;`;
const WIDE = { width: 1280, height: 800 };
const HALF = { width: 720, height: 800 };
const NARROW = { width: 390, height: 800 };

const folder = fs.mkdtempSync(path.join(os.tmpdir(), "pages-"));
let launched;
after(async () => {
  await (await launched)?.close();
  fs.rmSync(folder, { recursive: true });
});

/** Runs the command in the scratch folder, with words that spaces part, and gives its stdout. */
function simpler(words) {
  return execFileSync(process.env.SIMPLER, words.split(" "), { cwd: folder, encoding: "utf8", stdio: "pipe" });
}

/** The path of a file in the scratch folder. */
function scratch(name) {
  return path.join(folder, name);
}

/** Rewrites a JSON file of the scratch folder, after `change` has been given its value. */
function editJson(name, change) {
  const value = JSON.parse(fs.readFileSync(scratch(name), "utf8"));
  change(value);
  fs.writeFileSync(scratch(name), JSON.stringify(value));
}

/** Whether all of an element is in the window. */
function isInView(locator) {
  return locator.evaluate((it) => {
    const { top, left, bottom, right } = it.getBoundingClientRect();
    return top >= 0 && left >= 0 && bottom <= innerHeight + 1 && right <= innerWidth + 1 && bottom > top;
  });
}

/** Goes to another page and comes back. */
async function leaveAndReturn(page) {
  await page.goto("about:blank");
  await page.goBack();
  await settle(page);
}

/** Runs in the page. It keeps the text of each canvas's last frame, and where that is in the window. */
function recordCanvasText() {
  const { fillText } = CanvasRenderingContext2D.prototype;
  CanvasRenderingContext2D.prototype.fillText = function (text, x, y, ...rest) {
    const [point, box] = [this.getTransform().transformPoint({ x, y }), this.canvas.getBoundingClientRect()];
    (this.canvas.written ??= []).push({ text, x: box.x + point.x, y: box.y + point.y });
    fillText.call(this, text, x, y, ...rest);
  };
  // Setting its width clears a canvas.
  const width = Object.getOwnPropertyDescriptor(HTMLCanvasElement.prototype, "width");
  Object.defineProperty(HTMLCanvasElement.prototype, "width", {
    ...width,
    set(value) {
      this.written = [];
      width.set.call(this, value);
    },
  });
}

/** Waits until what was asked for has been drawn. */
function settle(page) {
  return page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
}

/** The `{ text, x, y }` of everything that is written on the canvas which `selector` picks. */
async function written(page, selector) {
  await settle(page);
  return page.locator(selector).evaluate((canvas) => canvas.written);
}

/** A picture of the window, or of the whole page. */
async function screenshot(page, name, fullPage = false) {
  if (!process.env.SCREENSHOTS) return;
  await settle(page);
  await page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${name}.png`), fullPage });
}

/**
 * Opens a file of the scratch folder for `drive(page)`; `options` are those of Playwright's `newPage`.
 * It fails on a script error, a breach of the page's policy, any request, or a page wider than the window.
 */
async function withPage(name, options, drive) {
  launched ??= chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
  const page = await (await launched).newPage({ viewport: WIDE, offline: true, ...options });
  // The largest pages take many seconds on a slow machine.
  page.setDefaultTimeout(120_000);
  const address = pathToFileURL(scratch(name)).href;
  const faults = [];
  page.on("pageerror", (error) => faults.push(`script error: ${error.stack}`));
  page.on("console", (message) => message.type() === "error" && faults.push(`console: ${message.text()}`));
  page.on("request", (request) => request.url().split("#")[0] !== address && faults.push(`request: ${request.url()}`));
  await page.addInitScript(recordCanvasText);
  try {
    await page.goto(address);
    await settle(page);
    await drive(page);
    await settle(page);
    if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) faults.push("too wide");
  } finally {
    await page.close();
    // A fault is the likely cause of any other failure, so it is the one to report.
    assert.ok(faults.length === 0, faults.join("\n"));
  }
}

module.exports = {
  HALF,
  MARKUP_NAME,
  NARROW,
  editJson,
  isInView,
  leaveAndReturn,
  scratch,
  screenshot,
  settle,
  simpler,
  withPage,
  written,
};

// The watch on the browser must be able to fail.

const assert = require("node:assert/strict");
const fs = require("node:fs");
const { test } = require("node:test");
const { scratch, withPage } = require("./browser");

test("a script error, a request and a page that is too wide are all noticed", async () => {
  fs.writeFileSync(scratch("bad.html"), "<script>a()</script><img src=b.png><p style='width: 9000px'>c");
  const opened = withPage("bad.html", {}, () => {});
  for (const fault of [/script error: ReferenceError/, /request: file:.*b\.png/, /too wide/]) {
    await assert.rejects(opened, fault);
  }
});

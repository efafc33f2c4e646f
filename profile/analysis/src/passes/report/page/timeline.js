// The timeline: a lane for each core, under one that says what the critical path waited for.

/** In pixels: the lanes' names, the margin on the right, the ruler, and the path's lane. */
const [GUTTER, MARGIN, RULER, STRIP] = [58, 8, 22, 16];
const TOP = RULER + STRIP + 6;

function timeUnit(ns) {
  return [[1e9, "s"], [1e6, "ms"], [1e3, "us"]].find(([size]) => ns >= size) ?? [1, "ns"];
}

function showTime(ns, digits = 3) {
  const [size, unit] = timeUnit(ns);
  return `${Number((ns / size).toPrecision(digits))} ${unit}`;
}

/** How many of `count` items pass a test that they pass up to some point. */
function passing(count, passes) {
  let [low, high] = [0, count];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

class Timeline {
  wasDrawn = false;
  picked = null;
  found = null;

  constructor(root) {
    Object.assign(this, embedded(root));
    this.span ||= 1;
    for (const lane of this.lanes) {
      let at = 0;
      lane.start = lane.step.map((step) => (at += step));
      lane.isCritical = new Uint8Array(lane.step.length);
    }
    for (const [lane, slice] of this.path) this.lanes[lane].isCritical[slice] = 1;
    this.pitch = Math.min(Math.max(Math.floor(480 / this.lanes.length), 6), 22);
    this.controls = Object.fromEntries([...root.querySelectorAll("[name]")].map((it) => [it.name, it]));
    const canvas = root.querySelector("canvas");
    canvas.style.height = `${TOP + this.pitch * this.lanes.length + 6}px`;
    this.viewport = new Viewport(canvas, { draw: (context, colour) => this.draw(context, colour), pick() {} });
    this.listen(canvas);
  }

  listen(canvas) {
    const { controls, viewport } = this;
    controls.in.onclick = () => viewport.zoom(2);
    controls.out.onclick = () => viewport.zoom(1 / 2);
    controls.fit.onclick = () => viewport.zoom(0);
    controls.path.onchange = () => viewport.redraw();
    controls.path.parentElement.hidden = this.path.length === 0;
    controls.search.oninput = () => this.search();
    controls.search.onkeydown = (event) => {
      if (event.key === "Enter") this.nextMatch(event.shiftKey ? -1 : 1);
    };
    for (const kind of ["pointermove", "pointerdown"]) canvas.addEventListener(kind, (event) => this.point(event));
  }

  x(ns) {
    return (ns - this.viewport.left) * this.viewport.scale;
  }

  /** The instant at a distance from the canvas's left edge. */
  instant(x) {
    return this.viewport.left + x / this.viewport.scale;
  }

  /** Keeps the run in view. Only time zooms and pans. */
  confine() {
    const { viewport } = this;
    const least = Math.max(viewport.width - GUTTER - MARGIN, 1) / this.span;
    const isWhole = viewport.scale <= Math.max(viewport.scales.least, least) * 1.0001 || !this.wasDrawn;
    this.wasDrawn = true;
    viewport.scales = { least, most: Math.max(least, 10) };
    if (isWhole) viewport.scale = least;
    const latest = this.span - (viewport.width - MARGIN) / viewport.scale;
    viewport.left = Math.max(Math.min(viewport.left, latest), -GUTTER / viewport.scale);
  }

  draw(context, colour) {
    this.confine();
    const { width, height } = this.viewport;
    context.font = "11px system-ui, sans-serif";
    context.textBaseline = "middle";
    this.drawNames(context, colour);
    context.beginPath();
    context.rect(GUTTER - 1, 0, width, height);
    context.clip();
    this.drawRuler(context, colour);
    this.drawStretches(context, colour);
    const fills = this.kernels.map((_, index) => colour(index < this.colours ? `kernel${index}` : "other"));
    this.lanes.forEach((lane, index) => this.drawLane(context, fills, lane, TOP + index * this.pitch));
    if (this.controls.path.checked) this.drawPath(context, colour);
    if (this.picked) {
      Object.assign(context, { strokeStyle: colour("blue"), lineWidth: 2 });
      context.strokeRect(...this.box(this.picked));
    }
  }

  drawNames(context, colour) {
    context.fillStyle = colour("faint");
    if (this.stretches.length) context.fillText("Path", 6, RULER + STRIP / 2);
    const every = Math.ceil(12 / this.pitch);
    this.lanes.forEach(({ name }, index) => {
      if (index % every === 0) context.fillText(name, 6, TOP + (index + 0.5) * this.pitch);
    });
  }

  drawRuler(context, colour) {
    const { width, height, scale } = this.viewport;
    const decade = 10 ** Math.max(Math.floor(Math.log10(90 / scale)), 0);
    const tick = decade * ([1, 2, 5].find((times) => times * decade * scale >= 90) ?? 10);
    for (let at = Math.ceil(this.instant(GUTTER - 0.5) / tick) * tick; this.x(at) < width; at += tick) {
      if (at + tick === at) return;
      context.fillStyle = colour("rule");
      context.fillRect(Math.round(this.x(at)), 4, 1, height);
      context.fillStyle = colour("faint");
      context.fillText(at ? showTime(at, 12) : "0", this.x(at) + 4, RULER / 2);
    }
  }

  drawStretches(context, colour) {
    const { stretches } = this;
    const fills = this.causes.map(([, name]) => colour(name));
    let left = GUTTER;
    const first = passing(stretches.length, (it) => this.x(stretches[it][0]) <= GUTTER);
    for (let index = first; index < stretches.length && left < this.viewport.width; index++) {
      const right = Math.round(Math.min(this.x(stretches[index][0]), this.viewport.width));
      if (right <= left) continue;
      context.fillStyle = fills[stretches[index][1]];
      context.fillRect(left, RULER, right - left, STRIP);
      left = right;
    }
  }

  /** No pixel is filled twice, unless by a match, so a frame's cost does not grow with the run. */
  drawLane(context, fills, lane, y) {
    const { width } = this.viewport;
    const first = Math.max(passing(lane.start.length, (it) => this.x(lane.start[it]) <= GUTTER) - 1, 0);
    let [filled, wasMatch] = [GUTTER, false];
    for (let slice = first; slice < lane.start.length && this.x(lane.start[slice]) < width; slice++) {
      const isMatch = !this.found || lane.isMatch[slice];
      const [from, to] = [this.x(lane.start[slice]), this.x(lane.start[slice] + lane.length[slice])];
      const left = Math.max(Math.floor(from), isMatch && !wasMatch ? GUTTER : filled);
      const right = Math.min(Math.max(Math.round(to), Math.floor(from) + 1), width);
      if (right <= left) continue;
      [filled, wasMatch] = [right, isMatch];
      context.globalAlpha = isMatch ? 1 : 0.15;
      context.fillStyle = fills[lane.kernel[slice]];
      context.fillRect(left, y, right - left - (right - left > 3), this.pitch - 1);
      if (this.pitch < 12 || right - left < 30) continue;
      const name = this.kernels[lane.kernel[slice]];
      context.fillStyle = "#10151c";
      if (context.measureText(name).width + 8 < right - left) context.fillText(name, left + 4, y + this.pitch / 2);
    }
    context.globalAlpha = 1;
  }

  /** A slice's left, top, width and height, cut near the canvas's edges. */
  box([lane, slice]) {
    const { start, length } = this.lanes[lane];
    const near = (ns) => Math.min(Math.max(this.x(ns), -10), this.viewport.width + 10);
    const left = near(start[slice]);
    return [left, TOP + lane * this.pitch, Math.max(near(start[slice] + length[slice]) - left, 1), this.pitch - 1];
  }

  drawPath(context, colour) {
    const { path, lanes } = this;
    const start = (step) => this.x(lanes[path[step][0]].start[path[step][1]]);
    const first = Math.max(passing(path.length, (it) => start(it) <= GUTTER) - 1, 0);
    const end = Math.min(passing(path.length, (it) => start(it) < this.viewport.width) + 1, path.length);
    // Lines between steps that crowd together would hide the lanes.
    const isSparse = end - first < this.viewport.width / 6;
    const [boxes, joins] = [new Path2D(), new Path2D()];
    for (let step = first, drawn = -Infinity; step < end; step++) {
      const [left, top, width, height] = this.box(path[step]);
      if (left + width < drawn + 1 && !isSparse) continue;
      drawn = left + width;
      boxes.rect(left, top, width, height);
      if (step !== first) joins.lineTo(left, top + height / 2);
      joins.moveTo(left + width, top + height / 2);
    }
    Object.assign(context, { strokeStyle: colour("ink"), lineWidth: isSparse ? 1.5 : 1 });
    context.stroke(boxes);
    context.lineWidth = 0.75;
    if (isSparse) context.stroke(joins);
  }

  point({ offsetX, offsetY }) {
    const [at, slack] = [this.instant(offsetX), 2 / this.viewport.scale];
    const index = Math.floor((offsetY - TOP) / this.pitch);
    const lane = this.lanes[index];
    if (offsetX < GUTTER) return;
    if (lane) {
      const slice = passing(lane.start.length, (it) => lane.start[it] <= at + slack) - 1;
      if (slice >= 0 && at - slack <= lane.start[slice] + lane.length[slice]) this.pick([index, slice]);
    } else if (offsetY >= RULER && offsetY < TOP) {
      const stretch = this.stretches[passing(this.stretches.length, (it) => this.stretches[it][0] < at)];
      if (stretch) this.controls.picked.value = `At ${showTime(at)}: ${this.causes[stretch[1]][0]}`;
    }
  }

  pick([index, slice]) {
    const lane = this.lanes[index];
    this.picked = [index, slice];
    this.controls.picked.value =
      `${this.kernels[lane.kernel[slice]]} (${lane.task[slice]}) on ${lane.name}: ` +
      `${showTime(lane.length[slice])}, from ${showTime(lane.start[slice], 6)}` +
      (lane.isCritical[slice] ? ", on the critical path" : "");
    this.viewport.redraw();
  }

  /** Matches a part of a kernel's name, or the whole of a task's. */
  search() {
    const query = this.controls.search.value.trim().toLowerCase();
    const named = this.kernels.map((name) => name.toLowerCase().includes(query));
    [this.found, this.place] = [query ? [] : null, null];
    this.lanes.forEach((lane, index) => {
      lane.isMatch = lane.kernel.map((kernel, slice) => named[kernel] || lane.task[slice] === query);
      lane.isMatch.forEach((isMatch, slice) => isMatch && this.found?.push([index, slice]));
    });
    const hint = this.found?.length ? "; Enter goes to each" : "";
    this.controls.found.value = query && counted(this.found.length, "run") + hint;
    this.viewport.redraw();
  }

  nextMatch(step) {
    const { found, lanes, viewport } = this;
    if (!found?.length) return;
    if (this.place === null) found.sort((a, b) => lanes[a[0]].start[a[1]] - lanes[b[0]].start[b[1]]);
    this.place = ((this.place ?? (step > 0 ? -1 : 0)) + step + found.length) % found.length;
    this.controls.found.value = `Match ${this.place + 1} of ${found.length}`;
    const [lane, slice] = found[this.place];
    const length = lanes[lane].length[slice];
    const scale = Math.min(viewport.width / 4 / length, viewport.scales.most);
    viewport.centre(lanes[lane].start[slice] + length / 2, 0, scale);
    this.pick([lane, slice]);
  }
}

for (const root of document.querySelectorAll(".timeline")) new Timeline(root);

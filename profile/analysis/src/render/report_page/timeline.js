// The timeline: a lane for each core, under one that says what the critical path waited for.

/** In pixels: the lanes' names, the margin on the right, the ruler, and the path's lane. */
const [GUTTER, MARGIN, RULER, STRIP] = [58, 8, 22, 16];
const TOP = RULER + STRIP + 6;

/** The most neighbours of the selected task that get a line. */
const MOST_LINES = 200;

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

/** Each task's slices, and when it ran, from the data that `timeline.rs` describes. */
class Times {
  constructor(data, count) {
    this.start = new Float64Array(count).fill(Infinity);
    this.end = new Float64Array(count).fill(-Infinity);
    this.longest = new Float64Array(count);
    this.isCritical = new Uint8Array(count);
    this.lanes = data.lanes.map((columns) => this.#lane(columns));
    const slices = column(data.pathSlices);
    this.path = Array.from(column(data.pathLanes), (lane, step) => [lane, slices[step]]);
    for (const [lane, slice] of this.path) this.isCritical[this.lanes[lane].node[slice]] = 1;
  }

  #lane(columns) {
    const [start, length, node, kernel] = [columns.gap, columns.length, columns.node, columns.kernel].map(column);
    for (let slice = 0; slice < start.length; slice++) {
      if (slice) start[slice] += start[slice - 1] + length[slice - 1];
      if (slice) node[slice] += node[slice - 1];
      const task = node[slice];
      this.start[task] = Math.min(this.start[task], start[slice]);
      this.end[task] = Math.max(this.end[task], start[slice] + length[slice]);
      this.longest[task] = Math.max(this.longest[task], length[slice]);
    }
    return { name: columns.name, start, length, node, kernel };
  }

  ran(node) {
    return this.start[node] !== Infinity;
  }

  /** For each of `nodes` that ran, the lane and place of its slices, by start. */
  slicesOf(nodes) {
    const found = new Map(nodes.filter((node) => this.ran(node)).map((node) => [node, []]));
    this.lanes.forEach((lane, index) => lane.node.forEach((node, slice) => found.get(node)?.push([index, slice])));
    const start = ([lane, slice]) => this.lanes[lane].start[slice];
    for (const slices of found.values()) slices.sort((a, b) => start(a) - start(b));
    return found;
  }

  /** Such as `Ran for 12 us from 1.5 ms on core AIV 3, on the critical path`. */
  describe(node) {
    if (!this.ran(node)) return "Not on the timeline";
    const slices = this.slicesOf([node]).get(node);
    const cores = [...new Set(slices.map(([lane]) => this.lanes[lane].name))];
    const place = slices.length === 1 ? `on core ${cores[0]}` : `as ${slices.length} runs on ${counted(cores.length, "core")}`;
    const length = showTime(this.end[node] - this.start[node]);
    const critical = this.isCritical[node] ? ", on the critical path" : "";
    return `Ran for ${length} from ${showTime(this.start[node], 6)} ${place}${critical}`;
  }
}

class Timeline {
  wasDrawn = false;
  /** The selected task's slices, its producers' last and its consumers' first. */
  picked = null;

  constructor(root, { span, causes, stretches }, selection) {
    const { lanes, path } = selection.tasks.times;
    Object.assign(this, { root, span: span || 1, causes, stretches, lanes, path, selection, tasks: selection.tasks });
    this.pitch = Math.min(Math.max(Math.floor(400 / lanes.length), 5), 22);
    this.controls = controlsOf(root);
    const canvas = root.querySelector("canvas");
    canvas.style.height = `${TOP + this.pitch * lanes.length + 6}px`;
    this.viewport = new Viewport(canvas, {
      draw: (context, colour) => this.draw(context, colour),
      pick: (event) => selection.select(this.sliceAt(event)?.node ?? null, { by: this }),
    });
    this.listen(canvas);
  }

  listen(canvas) {
    const { controls, viewport, selection } = this;
    controls.in.onclick = () => viewport.zoom(2);
    controls.out.onclick = () => viewport.zoom(1 / 2);
    controls.fit.onclick = () => this.fit();
    bindChoice(controls.path, () => viewport.redraw());
    controls.path.parentElement.hidden = this.path.length === 0;
    const hint = controls.pointed.value;
    canvas.addEventListener("pointermove", (event) => (controls.pointed.value = this.pointedAt(event) ?? hint));
    canvas.addEventListener("pointerleave", () => (controls.pointed.value = hint));
    connectSearch(this, selection);
    selection.onSearch(() => viewport.redraw());
    selection.onSelect((node, by) => {
      this.picked = node === null ? null : this.neighbourhood(node);
      if (node !== null && by !== this) this.reveal(node);
      viewport.redraw();
    });
  }

  fit() {
    this.viewport.zoom(0);
  }

  neighbourhood(node) {
    const [producers, consumers] = [this.tasks.producers(node), this.tasks.consumers(node)].map((all) =>
      all.slice(0, MOST_LINES).map((it) => it.node),
    );
    const slices = this.tasks.times.slicesOf([node, ...producers, ...consumers]);
    const ends = (nodes, place) => nodes.filter((it) => slices.has(it)).map((it) => slices.get(it).at(place));
    return { own: slices.get(node) ?? [], producers: ends(producers, -1), consumers: ends(consumers, 0) };
  }

  /** Zooms to a task, and takes in its last producer if the task stays wide enough to see. */
  reveal(node) {
    const { times } = this.tasks;
    if (!times.ran(node)) return;
    const length = Math.max(times.end[node] - times.start[node], 1);
    const last = this.tasks.producers(node).find((it) => times.ran(it.node))?.node ?? node;
    const from = Math.max(Math.min(times.start[last], times.start[node]), times.start[node] - 40 * length);
    this.confine();
    const { width, scales } = this.viewport;
    const scale = Math.min(width / 2 / Math.max(times.end[node] - from, 1), scales.most);
    this.viewport.centre((from + times.end[node]) / 2, 0, scale);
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
    const fills = this.tasks.kernels.map((kernel) => colour(kernel.colour));
    const ink = colour("on-kernel");
    this.lanes.forEach((lane, index) => this.drawLane(context, { fills, ink }, lane, TOP + index * this.pitch));
    if (this.controls.path.checked) this.drawPath(context, colour);
    if (this.picked?.own.length) this.drawPicked(context, colour);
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
  drawLane(context, { fills, ink }, lane, y) {
    const { width } = this.viewport;
    const first = Math.max(passing(lane.start.length, (it) => this.x(lane.start[it]) <= GUTTER) - 1, 0);
    let [filled, wasMatch] = [GUTTER, false];
    for (let slice = first; slice < lane.start.length && this.x(lane.start[slice]) < width; slice++) {
      const isMatch = this.selection.highlighted?.[lane.node[slice]] !== 0;
      const [from, to] = [this.x(lane.start[slice]), this.x(lane.start[slice] + lane.length[slice])];
      const left = Math.max(Math.floor(from), isMatch && !wasMatch ? GUTTER : filled);
      const right = Math.min(Math.max(Math.round(to), Math.floor(from) + 1), width);
      if (right <= left) continue;
      [filled, wasMatch] = [right, isMatch];
      context.globalAlpha = isMatch ? 1 : 0.15;
      context.fillStyle = fills[lane.kernel[slice]];
      context.fillRect(left, y, right - left - (right - left > 3), this.pitch - 1);
      if (this.pitch < 12 || right - left < 30) continue;
      const name = this.tasks.label(lane.node[slice]) || this.tasks.kernels[lane.kernel[slice]].name;
      context.fillStyle = ink;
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

  drawPicked(context, colour) {
    const { own, producers, consumers } = this.picked;
    const edge = (slice, side) => {
      const [left, top, width, height] = this.box(slice);
      return [left + side * width, top + height / 2];
    };
    const join = (from, to) => {
      context.beginPath();
      context.moveTo(...edge(from, 1));
      context.lineTo(...edge(to, 0));
      context.stroke();
    };
    Object.assign(context, { strokeStyle: colour("picked"), fillStyle: colour("picked"), lineWidth: 1.5 });
    for (const slice of [...producers, ...consumers]) context.strokeRect(...this.box(slice));
    for (const slice of producers) join(slice, own[0]);
    context.setLineDash([4, 3]);
    for (const slice of consumers) join(own.at(-1), slice);
    context.setLineDash([]);
    context.lineWidth = 3;
    for (const slice of own) context.strokeRect(...this.box(slice));
  }

  sliceAt({ offsetX, offsetY }) {
    const lane = this.lanes[Math.floor((offsetY - TOP) / this.pitch)];
    if (!lane || offsetX < GUTTER) return null;
    const at = this.instant(offsetX);
    const slack = 2 / this.viewport.scale;
    const last = passing(lane.start.length, (it) => lane.start[it] <= at) - 1;
    const isWithin = (it, margin) => at + margin >= lane.start[it] && at - margin <= lane.start[it] + lane.length[it];
    const slice = isWithin(last, 0) ? last : [last, last + 1].find((it) => isWithin(it, slack));
    return slice === undefined ? null : { lane, slice, node: lane.node[slice] };
  }

  /** What lies under the pointer, in words. */
  pointedAt(event) {
    const found = this.sliceAt(event);
    if (found) {
      const { lane, slice, node } = found;
      return `${this.tasks.name(node)} ${this.tasks.title(node)}: ${showTime(lane.length[slice])} on core ${lane.name}`;
    }
    if (event.offsetX < GUTTER || event.offsetY < RULER || event.offsetY >= TOP) return null;
    const at = this.instant(event.offsetX);
    const stretch = this.stretches[passing(this.stretches.length, (it) => this.stretches[it][0] < at)];
    return stretch && `At ${showTime(at)}: ${this.causes[stretch[1]][0]}`;
  }
}

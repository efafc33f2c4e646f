// Ties a graph's controls to its canvas and panel.

/** A graph that would be smaller than this when fitted opens on its first task instead. */
const LEGIBLE_SCALE = 0.45;

class GraphView {
  /** What `paint` draws. `matches` is null when nothing is being searched for. */
  state = { scene: null, shows: null, selected: null, matches: null };

  constructor(root) {
    this.model = new Model(embedded(root));
    this.panel = root.querySelector("aside");
    this.controls = Object.fromEntries([...root.querySelectorAll("[name]")].map((it) => [it.name, it]));
    this.viewport = new Viewport(root.querySelector("canvas"), {
      draw: (context, colour) => this.draw(context, colour),
      pick: (x, y) => this.select(this.nodeAt(x, y)),
    });
    this.listen(root);
    this.controls.edges.value = String(this.model.data.shows);
    this.controls.arguments.checked = this.model.data.tensor_info;
    this.chooseEdges();
    this.arrange();
  }

  listen(root) {
    const { controls, viewport } = this;
    controls.edges.onchange = () => this.chooseEdges();
    controls.arguments.onchange = () => this.arrange();
    controls.search.oninput = () => this.search();
    controls.search.onkeydown = (event) => {
      if (event.key === "Enter") this.nextMatch(event.shiftKey ? -1 : 1);
    };
    controls.in.onclick = () => viewport.zoom(1.5);
    controls.out.onclick = () => viewport.zoom(1 / 1.5);
    controls.fit.onclick = () => this.fit();
    root.addEventListener("keydown", (event) => {
      const action = { Escape: () => this.select(null), f: () => this.fit(), "/": () => controls.search.focus() };
      if (event.target === controls.search || event.ctrlKey || event.metaKey || !action[event.key]) return;
      event.preventDefault();
      action[event.key]();
    });
  }

  draw(context, colour) {
    const leftOut = paint(context, colour, this.viewport, this.state);
    const counts = `${counted(this.model.count, "task")}, ${counted(this.edgeCount, "edge")}`;
    this.controls.counts.value = leftOut ? `${counts} (zoom in for all)` : counts;
    this.controls.zoom.value = `${Number((100 * this.viewport.scale).toPrecision(3))}%`;
  }

  chooseEdges() {
    const shows = (this.state.shows = JSON.parse(`[${this.controls.edges.value}]`));
    this.edgeCount = this.model.from.filter((_, link) => shows[Number(this.model.reason(link).redundant)]).length;
    this.viewport.redraw();
  }

  arrange() {
    const { viewport, state, model } = this;
    const aspect = Math.max(viewport.width, 1) / Math.max(viewport.height, 1);
    state.scene = new Scene(model, this.controls.arguments.checked, aspect);
    this.fit();
    viewport.scales.least = viewport.scale / 2;
    if (state.selected !== null) this.reveal(state.selected);
    else if (viewport.scale < LEGIBLE_SCALE) this.openOn(model.data.depth.indexOf(0));
  }

  fit() {
    const { viewport } = this;
    const { left, top, right, bottom } = this.state.scene.bounds;
    const scale = 0.94 * Math.min(viewport.width / (right - left), viewport.height / (bottom - top));
    viewport.centre((left + right) / 2, (top + bottom) / 2, Math.min(scale || 1, 1.25));
  }

  /** Shows a node, but no more of the emptiness around the graph than a margin. */
  openOn(node) {
    const { x, y, bounds } = this.state.scene;
    const scale = 0.7;
    const within = (at, low, high, size) => {
      const half = Math.min((size / 2 - 20) / scale, (high - low) / 2);
      return Math.min(Math.max(at, low + half), high - half);
    };
    const { width, height } = this.viewport;
    const middle = [within(x[node], bounds.left, bounds.right, width), within(y[node], bounds.top, bounds.bottom, height)];
    this.viewport.centre(...middle, scale);
  }

  reveal(node) {
    const { x, y } = this.state.scene;
    this.viewport.centre(x[node], y[node], Math.max(this.viewport.scale, 0.8));
  }

  nodeAt(x, y) {
    const slack = 2 / this.viewport.scale;
    return this.state.scene.nodesIn({ left: x - slack, top: y - slack, right: x + slack, bottom: y + slack })[0] ?? null;
  }

  select(node) {
    const { viewport, panel, state } = this;
    state.selected = node;
    panel.hidden = node === null;
    viewport.redraw();
    if (node === null) return;
    panel.replaceChildren(...describe(this.model, node, (other) => this.go(other)));
    panel.scrollTop = 0;
    // The panel may have opened over the task.
    const beyond = (at, start, size) => Math.max((at - start) * viewport.scale - size, 0);
    const right = beyond(state.scene.x[node], viewport.left, viewport.width);
    const down = beyond(state.scene.y[node], viewport.top, viewport.height);
    viewport.pan(right && -right - viewport.width / 3, down && -down - viewport.height / 3);
  }

  go(node) {
    this.select(node);
    if (node !== null) this.reveal(node);
  }

  search() {
    const query = this.controls.search.value.trim();
    this.found = query ? this.model.search(query) : [];
    this.place = null;
    this.state.matches = query ? new Set(this.found) : null;
    const hint = this.found.length ? "; Enter goes to each" : "";
    this.controls.found.value = query && counted(this.found.length, "task") + hint;
    this.viewport.redraw();
  }

  nextMatch(step) {
    const count = this.found?.length;
    if (!count) return;
    this.place = ((this.place ?? (step > 0 ? -1 : 0)) + step + count) % count;
    this.controls.found.value = `Match ${this.place + 1} of ${count}`;
    this.go(this.found[this.place]);
  }
}

for (const root of document.querySelectorAll(".graph")) new GraphView(root);

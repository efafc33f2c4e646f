// Ties a graph's controls and canvas to the selection.

/** A graph that would be smaller than this when fitted opens on one task instead. */
const LEGIBLE_SCALE = 0.45;

class GraphView {
  scene = null;

  constructor(root, selection) {
    Object.assign(this, { root, selection, tasks: selection.tasks, controls: controlsOf(root) });
    /** The task that the picture opens on, or is drawn around. */
    this.centre = this.tasks.columns.chain[0] ?? 0;
    this.viewport = new Viewport(root.querySelector("canvas"), {
      draw: (context, colour) => this.draw(context, colour),
      pick: (event) => selection.select(this.nodeAt(...this.viewport.at(event)), { by: this }),
    });
    this.listen();
    this.chooseEdges();
    this.arrange();
  }

  listen() {
    const { controls, viewport, selection } = this;
    if (controls.edges) bindChoice(controls.edges, () => this.chooseEdges());
    if (controls.arguments) bindChoice(controls.arguments, () => this.arrange());
    bindChoice(controls.extent, () => this.arrange());
    controls.in.onclick = () => viewport.zoom(1.5);
    controls.out.onclick = () => viewport.zoom(1 / 1.5);
    controls.fit.onclick = () => this.fit();
    connectSearch(this, selection);
    selection.onSearch(() => viewport.redraw());
    selection.onSelect((node, by) => this.follow(node, by));
  }

  get isNear() {
    return this.controls.extent.value === "near";
  }

  draw(context, colour) {
    const { scene, shows, selection, controls, viewport } = this;
    const { model } = scene;
    const isMatch = selection.highlighted && ((node) => selection.highlighted[model.nodes[node]] === 1);
    const leftOut = paint(context, colour, viewport, { scene, shows, isMatch, selected: model.place(selection.node) });
    const counts = `${this.tasks.data.counts}, ${counted(this.edgeCount, "edge")}`;
    const extent = this.isNear ? `; showing ${model.count} around ${this.tasks.name(this.centre)}` : "";
    controls.counts.value = counts + extent + (leftOut ? " (zoom in for all)" : "");
    controls.zoom.value = `${Number((100 * viewport.scale).toPrecision(3))}%`;
  }

  chooseEdges() {
    const choice = this.controls.edges?.value;
    /** Whether to show the edges that are needed, and those that are redundant. */
    this.shows = [choice !== "redundant", choice !== "needed"];
    this.edgeCount = this.tasks.from.filter((_, link) => this.shows[Number(this.tasks.reason(link).redundant)]).length;
    this.viewport.redraw();
  }

  arrange() {
    const { viewport, tasks, selection } = this;
    this.centre = selection.node ?? this.centre;
    const nodes = this.isNear ? nodesAround(tasks, this.centre) : [...Array(tasks.count).keys()];
    this.scene = new Scene(new Subgraph(tasks, nodes), {
      withArgs: Boolean(this.controls.arguments?.checked),
      direction: this.root.dataset.direction,
      aspect: Math.max(viewport.width, 1) / Math.max(viewport.height, 1),
    });
    this.fit();
    viewport.scales.least = viewport.scale / 2;
    if (viewport.scale < LEGIBLE_SCALE) this.openOn(this.scene.model.place(this.centre), 0.7);
  }

  fit() {
    const { viewport } = this;
    const { left, top, right, bottom } = this.scene.bounds;
    const scale = 0.94 * Math.min(viewport.width / (right - left), viewport.height / (bottom - top));
    viewport.centre((left + right) / 2, (top + bottom) / 2, Math.min(scale || 1, 1.25));
  }

  /** Shows a node, but no more of the emptiness around the graph than a margin. */
  openOn(node, scale) {
    const { x, y, bounds } = this.scene;
    const within = (at, low, high, size) => {
      const half = Math.min((size / 2 - 20) / scale, (high - low) / 2);
      return Math.min(Math.max(at, low + half), high - half);
    };
    const { width, height } = this.viewport;
    const middle = [within(x[node], bounds.left, bounds.right, width), within(y[node], bounds.top, bounds.bottom, height)];
    this.viewport.centre(...middle, scale);
  }

  nodeAt(x, y) {
    const slack = 2 / this.viewport.scale;
    const [found] = this.scene.nodesIn({ left: x - slack, top: y - slack, right: x + slack, bottom: y + slack });
    return this.scene.model.nodes[found] ?? null;
  }

  follow(node, by) {
    const { viewport } = this;
    viewport.redraw();
    if (node === null) return;
    if (this.isNear) return this.arrange();
    const { x, y } = this.scene;
    if (by !== this) return viewport.centre(x[node], y[node], Math.max(viewport.scale, 0.8));
    // The panel may have opened over the task.
    const beyond = (at, start, size) => Math.max((at - start) * viewport.scale - size, 0);
    const right = beyond(x[node], viewport.left, viewport.width);
    const down = beyond(y[node], viewport.top, viewport.height);
    viewport.pan(right && -right - viewport.width / 3, down && -down - viewport.height / 3);
  }
}

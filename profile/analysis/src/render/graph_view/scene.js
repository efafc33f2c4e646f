// Where each box and edge is, in x and y, for one direction and with or without arguments.

const FONTS = { title: "600 13px system-ui, sans-serif", small: "11px system-ui, sans-serif" };
const HEAD = 38;
const ROW = 32;
const PADDING = 14;
const LONGEST_TITLE = 48;

/** The first line of a task's box. The panel has the whole of a long name. */
function headline(model, node) {
  const { marks, blocks } = model.kind(node);
  const title = model.title(node);
  const name = title.length > LONGEST_TITLE ? `${[...title].slice(0, LONGEST_TITLE).join("")}…` : title;
  return [marks, name, blocks > 1 && `×${blocks}`].filter(Boolean).join(" ");
}

/** Each box's width. Digits are equally wide, so texts that differ only in those are measured once. */
function widthsOf(model, withArgs) {
  const context = document.createElement("canvas").getContext("2d");
  const measurer = (font) => {
    const widths = new Map();
    return (text) => {
      const pattern = text.replace(/\d/g, "0");
      if (!widths.has(pattern)) widths.set(pattern, Object.assign(context, { font }).measureText(pattern).width);
      return widths.get(pattern);
    };
  };
  const [title, small] = [FONTS.title, FONTS.small].map(measurer);
  return Float64Array.from({ length: model.count }, (_, node) => {
    let width = Math.max(title(headline(model, node)), small(model.subtitle(node)));
    for (let place = 0; withArgs && place < model.argCount(node); place++) {
      width = Math.max(width, ...model.arg(node, place).map(small));
    }
    return width + 2 * PADDING;
  });
}

class Scene {
  /** `aspect` is the width over the height of the canvas that it should suit. */
  constructor(model, { withArgs, direction, aspect }) {
    const sideways = direction === "LR" || direction === "RL";
    const sign = direction === "RL" || direction === "BT" ? -1 : 1;
    const width = widthsOf(model, withArgs);
    const height = width.map((_, node) => HEAD + (withArgs ? ROW * model.argCount(node) : 0));
    const [lengths, breadths] = sideways ? [width, height] : [height, width];
    const options = { lengths, breadths, aspect: sideways ? aspect : 1 / aspect, layerGap: withArgs ? 80 : 48 };
    const { along, across, thickness, bends } = layOut(model, options);
    const forward = along.map((it) => sign * it);
    const [x, y] = sideways ? [forward, across] : [across, forward];
    Object.assign(this, { model, withArgs, sideways, sign, width, height, x, y, thickness, bends });
    this.bounds = { left: Infinity, top: Infinity, right: -Infinity, bottom: -Infinity };
    x.forEach((_, member) => this.#include(member));
  }

  #include(member) {
    const [across, down] = [(this.width[member] ?? 0) / 2, (this.height[member] ?? 0) / 2];
    const { bounds } = this;
    bounds.left = Math.min(bounds.left, this.x[member] - across);
    bounds.right = Math.max(bounds.right, this.x[member] + across);
    bounds.top = Math.min(bounds.top, this.y[member] - down);
    bounds.bottom = Math.max(bounds.bottom, this.y[member] + down);
  }

  /** The nodes whose boxes meet an area. One pass over flat arrays is quicker than a frame. */
  nodesIn({ left, top, right, bottom }) {
    const { x, y, width, height } = this;
    const found = [];
    for (let node = 0; node < width.length; node++) {
      const isAcross = x[node] + width[node] / 2 >= left && x[node] - width[node] / 2 <= right;
      if (isAcross && y[node] + height[node] / 2 >= top && y[node] - height[node] / 2 <= bottom) found.push(node);
    }
    return found;
  }

  /** The links that may cross an area. */
  linksIn({ left, top, right, bottom }) {
    const { x, y, width, height, bends } = this;
    const { from, to } = this.model;
    // A bit for each side of the area that a member lies beyond.
    const beyond = new Uint8Array(x.length);
    for (let it = 0; it < x.length; it++) {
      const reach = it < width.length ? Math.max(width[it], height[it]) / 2 : this.thickness[it] / 2;
      beyond[it] =
        (x[it] + reach < left) |
        ((x[it] - reach > right) << 1) |
        ((y[it] + reach < top) << 2) |
        ((y[it] - reach > bottom) << 3);
    }
    const found = [];
    for (let link = 0; link < from.length; link++) {
      let shared = beyond[from[link]] & beyond[to[link]];
      for (let bend = bends[link]; shared && bend < bends[link + 1]; bend++) shared &= beyond[bend];
      if (!shared) found.push(link);
    }
    return found;
  }

  /** The points of a link's line, from the argument at `tail` to that at `head`, or else from box to box. */
  points(link, { tail, head }) {
    const [from, to] = [this.model.from[link], this.model.to[link]];
    const points = [this.#port(from, tail, 1), this.#port(from, tail, 1, this.thickness[from])];
    for (let bend = this.bends[link]; bend < this.bends[link + 1]; bend++) {
      points.push(...[-1, 1].map((side) => this.#port(bend, null, side, this.thickness[bend])));
    }
    const along = this.sideways ? this.x : this.y;
    if (this.sign * (along[to] - along[from]) <= 0) points.push(this.#corner(from, 1), this.#corner(to, -1));
    points.push(this.#port(to, head, -1, this.thickness[to]), this.#port(to, head, -1));
    return points;
  }

  /** A point just off a node's corner, by which an edge that closes a cycle goes back. */
  #corner(node, side) {
    const [across, down] = [this.width[node] / 2 + 7, this.height[node] / 2 + 7];
    const [right, below] = this.sideways ? [side * this.sign, -1] : [-1, side * this.sign];
    return [this.x[node] + right * across, this.y[node] + below * down];
  }

  /** Where a line leaves (`side` 1) or enters (-1) a member that is so long. */
  #port(member, place, side, length = (this.sideways ? this.width : this.height)[member]) {
    const [x, y, step] = [this.x[member], this.y[member], (side * this.sign * length) / 2];
    if (!this.sideways) {
      const share = place == null ? 0.5 : (place + 1) / (this.model.argCount(member) + 1);
      return [x + (share - 0.5) * (this.width[member] ?? 0), y + step];
    }
    const top = y - (this.height[member] ?? HEAD) / 2;
    return [x + step, top + (place == null ? HEAD / 2 : HEAD + ROW * (place + 0.5))];
  }
}

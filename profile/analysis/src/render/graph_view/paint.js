// Paints the part of a scene that is in view, in less detail the smaller it is.

/** Below these scales text is left out, and boxes become plain patches. */
const TEXT_SCALE = 0.35;
const SHAPE_SCALE = 0.15;
/** Most edges in a frame. Beyond it they would hide each other, so an even sample is drawn. */
const MOST_EDGES = 2500;
/** The longest chain lies on a band of this strength. */
const CHAIN_ALPHA = 0.45;
/** How an edge is dashed, by its cause. Those that carry data are solid. */
const DASHES = { explicit: [6, 4], write_after_read: [1.5, 3], write_after_write: [1.5, 3] };

/** Paints a frame, and gives how many of the edges in view it left out. */
function paint(context, colour, viewport, state) {
  const { left, top, scale } = viewport;
  const area = { left, top, right: left + viewport.width / scale, bottom: top + viewport.height / scale };
  const frame = { context, colour, scale, ...state };
  // The canvas has 32-bit coordinates, too coarse for a large scene: so points are made relative first.
  frame.near = ([x, y]) => [x - left, y - top];
  context.scale(scale, scale);
  const leftOut = paintLinks(frame, state.scene.linksIn(area));
  const nodes = state.scene.nodesIn(area);
  if (scale < SHAPE_SCALE) paintPatches(frame, nodes);
  else for (const node of nodes) paintBox(frame, node);
  if (state.selected !== null) paintRing(frame, state.selected);
  return leftOut;
}

function paintLinks(frame, links) {
  const { context, colour, scale, scene, shows, selected } = frame;
  const { model } = scene;
  const shown = links.filter((link) => shows[Number(model.reason(link).redundant)]);
  const own = shown.filter((link) => model.from[link] === selected || model.to[link] === selected);
  const sample = (all) => {
    const stride = Math.ceil(all.length / MOST_EDGES);
    return all.filter((link) => link % stride === 0);
  };
  const drawn = sample(shown);
  const chained = shown.filter((link) => model.isInChain(model.from[link]) && model.isInChain(model.to[link]));
  const thin = Math.min(1.2, 1 / scale) + 0.3 / scale;
  for (const { some, name, alpha, width } of [
    { some: sample(chained), name: "by-chain", alpha: CHAIN_ALPHA, width: Math.max(8, 3 / scale) },
    { some: drawn, name: "faint", alpha: selected === null ? 0.7 : 0.35, width: thin },
    { some: sample(own), name: "picked", alpha: 1, width: Math.max(2, 1 / scale) },
  ]) {
    context.strokeStyle = context.fillStyle = colour(name);
    context.globalAlpha = alpha;
    context.lineWidth = width;
    for (const link of some) {
      const { routes } = model.reason(link);
      const strongest = routes.find(({ cause }) => !DASHES[cause]) ?? routes[0];
      const lines = scene.withArgs && scale >= SHAPE_SCALE ? routes : [{ cause: strongest.cause }];
      for (const route of name === "by-chain" ? [{ isBand: true }] : lines) paintLine(frame, link, route);
    }
  }
  context.globalAlpha = 1;
  return shown.length - drawn.length;
}

function paintLine({ context, scale, scene, near }, link, route) {
  const points = scene.points(link, route).map(near);
  context.setLineDash((scale >= SHAPE_SCALE && DASHES[route.cause]) || []);
  context.beginPath();
  context.moveTo(...points[0]);
  for (let at = 1; at < points.length; at++) {
    const [[x0, y0], [x, y]] = [points[at - 1], points[at]];
    if (scene.sideways) context.bezierCurveTo((x0 + x) / 2, y0, (x0 + x) / 2, y, x, y);
    else context.bezierCurveTo(x0, (y0 + y) / 2, x, (y0 + y) / 2, x, y);
  }
  context.stroke();
  if (scale < TEXT_SCALE || route.isBand) return;
  const [x, y] = points.at(-1);
  const [dx, dy] = scene.sideways ? [scene.sign, 0] : [0, scene.sign];
  context.beginPath();
  context.moveTo(x, y);
  for (const side of [-3.5, 3.5]) context.lineTo(x - 7 * dx + side * dy, y - 7 * dy + side * dx);
  context.fill();
}

/** One patch of each colour to a pixel, so the work is bounded by the canvas. */
function paintPatches({ context, colour, scale, scene, near, isMatch }, nodes) {
  const groups = Map.groupBy(nodes, (node) => (isMatch?.(node) === false ? "rule" : scene.model.colour(node)));
  for (const name of new Set(["rule", ...groups.keys()])) {
    const least = (isMatch && name !== "rule" ? 3 : 1) / scale;
    const taken = new Set();
    context.fillStyle = colour(name);
    for (const node of groups.get(name) ?? []) {
      const [x, y] = near([scene.x[node], scene.y[node]]);
      const pixel = Math.round(x * scale) * 16384 + Math.round(y * scale);
      if (taken.size === taken.add(pixel).size) continue;
      const [width, height] = [Math.max(scene.width[node], least), Math.max(scene.height[node], least)];
      context.fillRect(x - width / 2, y - height / 2, width, height);
    }
  }
}

function outline(context, shape, x, y, width, height) {
  context.beginPath();
  if (shape !== "mix") return context.roundRect(x, y, width, height, { aic: 5, aiv: height / 2 }[shape] ?? 0);
  const [right, middle, bottom] = [x + width, y + height / 2, y + height];
  const across = [x, x + 12, right - 12, right, right - 12, x + 12];
  [middle, y, y, middle, bottom, bottom].forEach((down, corner) => context.lineTo(across[corner], down));
  context.closePath();
}

function paintBox({ context, colour, scale, scene, near, isMatch }, node) {
  const { model } = scene;
  const [kind, width, height] = [model.kind(node), scene.width[node], scene.height[node]];
  const [x, y] = near([scene.x[node] - width / 2, scene.y[node] - height / 2]);
  const isCard = height > HEAD;
  if (model.isInChain(node)) {
    Object.assign(context, { globalAlpha: CHAIN_ALPHA, fillStyle: colour("by-chain") });
    outline(context, "aic", x - 6, y - 6, width + 12, height + 12);
    context.fill();
  }
  context.globalAlpha = isMatch?.(node) === false ? 0.45 : 1;
  context.fillStyle = colour("paper");
  if (isCard) context.fillRect(x, y, width, height);
  context.fillStyle = colour(model.colour(node));
  outline(context, isCard ? "card" : kind.class, x, y, width, HEAD);
  context.fill();
  if (isCard) context.rect(x, y, width, height);
  context.strokeStyle = colour("faint");
  context.lineWidth = 1;
  context.setLineDash(kind.class === "alloc" ? [4, 3] : []);
  context.stroke();
  if (scale < TEXT_SCALE) return;

  const write = (text, font, name, textAlign, down) => {
    Object.assign(context, { font, fillStyle: colour(name), textAlign });
    context.fillText(text, x + (textAlign === "center" ? width / 2 : PADDING), y + down, width - PADDING);
  };
  write(headline(model, node), FONTS.title, "on-kernel", "center", 17);
  write(model.subtitle(node), FONTS.small, "on-kernel", "center", 31);
  for (let place = 0; isCard && place < model.argCount(node); place++) {
    const [[first, second], down] = [model.arg(node, place), HEAD + ROW * place];
    write(first, FONTS.small, "ink", "left", down + 14);
    write(second, FONTS.small, "faint", "left", down + 27);
    context.fillStyle = colour("rule");
    if (place) context.fillRect(x + 1, y + down, width - 2, 1);
  }
}

function paintRing({ context, colour, scale, scene, near }, node) {
  const [x, y] = near([scene.x[node], scene.y[node]]);
  const [width, height] = [scene.width[node] + 10 / scale, scene.height[node] + 10 / scale];
  Object.assign(context, { globalAlpha: 1, strokeStyle: colour("picked"), lineWidth: 2.5 / scale });
  context.setLineDash([]);
  outline(context, "aic", x - width / 2, y - height / 2, width, height);
  context.stroke();
}

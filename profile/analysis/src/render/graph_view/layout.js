// A layered layout in n log n time. Edges run *along*; the members of a layer lie *across*.
//
// Each connected part is laid out alone. An edge that skips layers gets a bend in each, which takes
// room as a task does. A fixed number of sweeps then moves members towards their neighbours.

const SWEEPS = 5;
const BEND_ROOM = 4;
const MEMBER_GAP = 14;

/** The longest path to each node. An edge that closes a cycle does not count. */
function depthsOf(model) {
  const depth = new Int32Array(model.count);
  const waiting = depth.map((_, node) => model.linksIn(node).length);
  const isPlaced = new Uint8Array(model.count);
  const place = (first) => {
    for (const ready = [first]; ready.length; ) {
      const node = ready.pop();
      isPlaced[node] = 1;
      for (const link of model.linksOut(node)) {
        const next = model.to[link];
        if (isPlaced[next]) continue;
        depth[next] = Math.max(depth[next], depth[node] + 1);
        if (--waiting[next] === 0) ready.push(next);
      }
    }
  };
  for (let node = 0; node < model.count; node++) if (!isPlaced[node] && !waiting[node]) place(node);
  for (let node = 0; node < model.count; node++) if (!isPlaced[node]) place(node);
  return depth;
}

/** Each node's layer: its depth, or later if that shortens more edges than it stretches. */
function layersOf(model) {
  const layer = depthsOf(model);
  for (const node of Int32Array.from(layer.keys()).sort((a, b) => layer[b] - layer[a])) {
    const links = model.linksOut(node);
    if (links.length <= model.linksIn(node).length) continue;
    const first = links.reduce((least, link) => Math.min(least, layer[model.to[link]]), Infinity);
    layer[node] = Math.max(layer[node], first - 1);
  }
  return layer;
}

/** Each node's connected part, numbered in the order of their first nodes. */
function partsOf(model) {
  const part = Int32Array.from({ length: model.count }, (_, node) => node);
  const root = (node) => {
    while (part[node] !== node) node = part[node] = part[part[node]];
    return node;
  };
  model.from.forEach((from, link) => {
    const [a, b] = [root(from), root(model.to[link])];
    part[Math.max(a, b)] = Math.min(a, b);
  });
  let parts = 0;
  part.forEach((above, node) => (part[node] = above === node ? parts++ : part[above]));
  return { part, parts };
}

/**
 * Where each link's bends start among the members, which are the nodes and then the bends.
 * Bends are rationed, the shortest links first, so a graph of long edges stays linear in size.
 */
function bendsOf(model, layer) {
  const skipped = model.from.map((from, link) => Math.max(layer[model.to[link]] - layer[from] - 1, 0));
  let [ration, longest] = [50000 + model.count, Infinity];
  for (const length of skipped.slice().sort()) {
    if ((ration -= length) < 0) longest = Math.min(longest, length - 1);
  }
  const bends = new Int32Array(skipped.length + 1).fill(model.count);
  skipped.forEach((length, link) => (bends[link + 1] = bends[link] + (length <= longest ? length : 0)));
  return bends;
}

/** Moves a layer's members, kept in order and apart, as near as can be to where `across` has them. */
function spread(members, across, room) {
  const blocks = [];
  const offsets = new Float64Array(members.length);
  members.forEach((member, at) => {
    if (at) offsets[at] = offsets[at - 1] + (room[members[at - 1]] + room[member]) / 2 + MEMBER_GAP;
    const block = { sum: across[member] - offsets[at], size: 1 };
    while (blocks.length && blocks.at(-1).sum / blocks.at(-1).size > block.sum / block.size) {
      const { sum, size } = blocks.pop();
      block.sum += sum;
      block.size += size;
    }
    blocks.push(block);
  });
  let at = 0;
  for (const { sum, size } of blocks) {
    for (const end = at + size; at < end; at++) across[members[at]] = sum / size + offsets[at];
  }
}

/** Orders and places the members of one part's layers. `steps` join neighbouring members. */
function arrange(layers, steps, across, room) {
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const [stepsOf, ends] = sweep % 2 ? [steps.out, steps.to] : [steps.into, steps.from];
    for (const members of sweep % 2 ? layers.toReversed() : layers) {
      for (const member of members) {
        const own = stepsOf(member);
        if (own.length) across[member] = own.reduce((sum, step) => sum + across[ends[step]], 0) / own.length;
      }
      members.sort((a, b) => across[a] - across[b] || a - b);
      spread(members, across, room);
    }
  }
}

/** Gives each box a place in stacks, so that together they are about `aspect` times as long as broad. */
function pack(boxes, aspect, gap) {
  const area = boxes.reduce((sum, box) => sum + (box.length + gap) * (box.breadth + gap / 2), 0);
  const limit = boxes.reduce((most, box) => Math.max(most, box.breadth), 1.2 * Math.sqrt(area / aspect));
  let [along, across, length] = [0, 0, 0];
  for (const box of boxes) {
    if (across && across + box.breadth > limit) [along, across, length] = [along + length + gap, 0, 0];
    Object.assign(box, { along, across });
    across += box.breadth + gap / 2;
    length = Math.max(length, box.length);
  }
}

/** The members, which are nodes and bends, with the steps between them. */
function membersOf(model) {
  const nodes = { layer: layersOf(model), ...partsOf(model) };
  const bends = bendsOf(model, nodes.layer);
  const count = bends.at(-1);
  const [layer, part] = [new Int32Array(count), new Int32Array(count)];
  layer.set(nodes.layer);
  part.set(nodes.part);
  const [from, to] = [[], []];
  model.from.forEach((last, link) => {
    for (let bend = bends[link]; bend < bends[link + 1]; last = bend++) {
      [layer[bend], part[bend]] = [layer[last] + 1, part[last]];
      from.push(last);
      to.push(bend);
    }
    from.push(last);
    to.push(model.to[link]);
  });
  const steps = { from, to, out: groupBy(from, count), into: groupBy(to, count) };
  return { count, bends, layer, steps, parts: nodes.parts, inPart: groupBy(part, nodes.parts) };
}

/**
 * The middle of every member, for nodes of these `lengths` and `breadths`, and the length of its layer.
 * Link `n` passes through the members from `bends[n]` up to `bends[n + 1]`.
 */
function layOut(model, { lengths, breadths, aspect, layerGap }) {
  const { count, bends, layer, steps, parts, inPart } = membersOf(model);
  const [along, across, thickness, room] = Array.from({ length: 4 }, () => new Float64Array(count));
  room.fill(BEND_ROOM).set(breadths);
  const boxes = Array.from({ length: parts }, (_, part) => {
    const byNumber = [];
    for (const member of inPart(part)) (byNumber[layer[member]] ??= []).push(member);
    const layers = byNumber.filter(Boolean);
    arrange(layers, steps, across, room);
    let [length, low, high] = [0, Infinity, -Infinity];
    for (const members of layers) {
      const most = members.reduce((most, member) => Math.max(most, lengths[member] ?? 0), 0);
      for (const member of members) {
        [along[member], thickness[member]] = [length + most / 2, most];
        low = Math.min(low, across[member] - room[member] / 2);
        high = Math.max(high, across[member] + room[member] / 2);
      }
      length += most + layerGap;
    }
    return { length: length - layerGap, breadth: high - low, low };
  });
  pack(boxes, aspect, 1.5 * layerGap);
  boxes.forEach((box, part) => {
    for (const member of inPart(part)) {
      along[member] += box.along;
      across[member] += box.across - box.low;
    }
  });
  return { along, across, thickness, bends };
}

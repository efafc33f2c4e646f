// A run's tasks and edges, from the columns that `Data` in mod.rs describes. Tasks are nodes, and
// joined pairs are links.

/** The numbers below `keys.length`, grouped by their key: `group(key)` gives those that have it. */
function groupBy(keys, count) {
  const starts = new Int32Array(count + 2);
  for (const key of keys) starts[key + 2]++;
  for (let key = 2; key < starts.length; key++) starts[key] += starts[key - 1];
  const members = new Int32Array(keys.length);
  keys.forEach((key, member) => (members[starts[key + 1]++] = member));
  return (key) => members.subarray(starts[key], starts[key + 1]);
}

class Tasks {
  /** When each task ran, on a page that has a timeline. */
  times = null;

  constructor(data) {
    this.data = data;
    this.kernels = data.kernels;
    this.columns = Object.fromEntries(Object.entries(data.columns).map(([name, text]) => [name, column(text)]));
    const { ring, local, fanout, step, argCount, chain } = this.columns;
    this.count = local.length;
    const latest = data.rings.map(() => 0);
    local.forEach((rise, node) => (local[node] = latest[ring[node]] += rise));

    this.from = new Int32Array(step.length);
    let next = 0;
    fanout.forEach((links, node) => this.from.fill(node, next, (next += links)));
    this.to = this.from.map((node, link) => node + step[link]);
    this.linksIn = groupBy(this.to, this.count);
    this.linksOut = groupBy(this.from, this.count);

    this.reasons = data.routes.flatMap((routes) => [false, true].map((redundant) => ({ routes, redundant })));

    let args = 0;
    this.firstArg = argCount.map((count) => (args += count) - count);
    this.isInChain = new Uint8Array(this.count);
    for (const node of chain) this.isInChain[node] = 1;
  }

  kind(node) {
    return this.data.kinds[this.columns.kind[node]];
  }

  reason(link) {
    return this.reasons[this.columns.reason[link]];
  }

  /** Such as `r2t176`. */
  name(node) {
    return this.data.rings[this.columns.ring[node]].prefix + this.columns.local[node];
  }

  /** The task's id in decimal, as deps.json spells it. */
  id(node) {
    return String((BigInt(this.data.rings[this.columns.ring[node]].high) << 32n) | BigInt(this.columns.local[node]));
  }

  label(node) {
    return this.data.labels[this.columns.label[node]];
  }

  /** Its label and kernels, such as `lm_head (gemm)`. */
  title(node) {
    const { title } = this.kind(node);
    return this.label(node) ? `${this.label(node)} (${title})` : title;
  }

  argCount(node) {
    return this.columns.argCount[node] ?? 0;
  }

  /** An argument as two lines of text. */
  arg(node, place) {
    const at = this.firstArg[node] + place;
    const { role, label, form, storage } = this.data.forms[this.columns.argForm[at]];
    const tensor = this.columns.argTensor[at];
    return [
      [role, label, tensor && `T${tensor - 1}`, form].filter(Boolean).join("  "),
      storage ? `offset ${this.data.offsets[this.columns.argOffset[at]]}, ${storage}` : "allocated for the task",
    ];
  }

  /** The `{ node, link, isJoined }` of the tasks that it waits for, the last to end first. */
  producers(node) {
    const end = (it) => Math.max(this.times?.end[it.node] ?? 0, 0);
    return this.#neighbours(node, this.linksIn, this.from).sort((a, b) => end(b) - end(a));
  }

  consumers(node) {
    return this.#neighbours(node, this.linksOut, this.to);
  }

  /** A join stands for the tasks beyond it, so those are given in its place. */
  #neighbours(node, linksOf, ends) {
    const found = new Map();
    const joins = new Set([node]);
    for (const join of joins) {
      for (const link of linksOf(join)) {
        const other = ends[link];
        if (this.kind(other).class === "join") joins.add(other);
        else if (!found.has(other)) found.set(other, { node: other, link, isJoined: join !== node });
      }
    }
    return [...found.values()];
  }

  /** The tasks that `text` spells: `r2t176`, `(2, 176)`, `2:176`, or an id in decimal or hexadecimal. */
  spelled(text) {
    const { ring, local } = this.columns;
    const having = (isRing, position) => {
      const isWanted = this.data.rings.map(isRing);
      const found = [];
      for (let at = -1; (at = local.indexOf(position, at + 1)) >= 0; ) if (isWanted[ring[at]]) found.push(at);
      return found;
    };
    const pair = /^\(?\s*(\d+)\s*[,:]\s*(\d+)\s*\)?$/.exec(text) ?? /^r(\d+)t(\d+)$/i.exec(text);
    if (pair) return having(({ high }) => high === Number(pair[1]), Number(pair[2]));
    const named = /^(t|p|g\d+t)(\d+)$/i.exec(text);
    if (named) return having(({ prefix }) => prefix === named[1].toLowerCase(), Number(named[2]));
    if (!/^(\d+|0x[\da-f]+)$/i.test(text)) return [];
    const [high, low] = [BigInt(text) >> 32n, BigInt(text) & 0xffffffffn].map(Number);
    const exact = having((it) => it.high === high, low);
    return exact.length || high ? exact : having(() => true, low);
  }

  /** The tasks that `query` spells, or else whose label, kernel, submit site or tensor's label holds it. */
  search(query) {
    const { kind, label, argForm, argTensor } = this.columns;
    const nodes = [...kind.keys()];
    const hasArg = (node, test) => {
      for (let place = 0; place < this.argCount(node); place++) if (test(this.firstArg[node] + place)) return true;
      return false;
    };
    const users = /^T\d+$/.test(query)
      ? nodes.filter((node) => hasArg(node, (at) => argTensor[at] === Number(query.slice(1)) + 1))
      : [];
    const spelled = users.length ? users : this.spelled(query);
    if (spelled.length) return spelled;

    const holds = (text) => Boolean(text?.toLowerCase().includes(query.toLowerCase()));
    const kinds = this.data.kinds.map(({ title, site }) => holds(title) || (/[.:]/.test(query) && holds(site)));
    const labels = this.data.labels.map(holds);
    const forms = this.data.forms.map((form) => holds(form.label));
    const isTitled = (node) => kinds[kind[node]] || labels[label[node]] || (query.includes(" (") && holds(this.title(node)));
    const titled = nodes.filter(isTitled);
    return titled.length ? titled : nodes.filter((node) => hasArg(node, (at) => forms[argForm[at]]));
  }
}

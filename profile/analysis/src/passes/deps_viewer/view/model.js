// The graph, from the columns that `Data` in mod.rs describes. Tasks are nodes; joined pairs are links.

/** The numbers below `keys.length`, grouped by their key: `group(key)` gives those that have it. */
function groupBy(keys, count) {
  const starts = new Int32Array(count + 2);
  for (const key of keys) starts[key + 2]++;
  for (let key = 2; key < starts.length; key++) starts[key] += starts[key - 1];
  const members = new Int32Array(keys.length);
  keys.forEach((key, member) => (members[starts[key + 1]++] = member));
  return (key) => members.subarray(starts[key], starts[key + 1]);
}

class Model {
  constructor(data) {
    this.data = data;
    this.count = data.local.length;
    this.hasRings = data.ring.some((ring) => ring !== 0);
    this.from = new Int32Array(data.step.length);
    let next = 0;
    data.fanout.forEach((fanout, node) => this.from.fill(node, next, (next += fanout)));
    this.to = this.from.map((node, link) => node + data.step[link]);
    this.linksIn = groupBy(this.to, this.count);
    this.linksOut = groupBy(this.from, this.count);
  }

  kind(node) {
    return this.data.kinds[this.data.kind[node]];
  }

  reason(link) {
    return this.data.reasons[this.data.reason[link]];
  }

  /** The task's id in decimal, as deps.json spells it. */
  id(node) {
    return String((BigInt(this.data.ring[node]) << 32n) | BigInt(this.data.local[node]));
  }

  label(node) {
    const { ring, local } = this.data;
    return this.hasRings ? `(${ring[node]}, ${local[node]})` : String(local[node]);
  }

  /** The second line of a task's box. */
  subtitle(node) {
    return `${this.label(node)}  ↓${this.linksIn(node).length} ↑${this.data.fanout[node]}`;
  }

  argCount(node) {
    return this.data.args[node].length / 3;
  }

  /** An argument as two lines of text. */
  arg(node, place) {
    const [form, tensor, offset] = this.data.args[node].slice(3 * place, 3 * place + 3);
    const [role, shape, storage] = this.data.forms[form];
    return [
      [role, tensor && `T${tensor - 1}`, shape].filter(Boolean).join("  "),
      storage ? `offset ${this.data.offsets[offset]}, ${storage}` : "allocated for the task",
    ];
  }

  /** The nodes whose kernel's name holds `query`, or whose id or one of whose tensors it is. */
  search(query) {
    const { ring, local, kind, kinds, args } = this.data;
    const named = kinds.map(({ title }) => title.toLowerCase().includes(query.toLowerCase()));
    const tests = [(node) => named[kind[node]]];
    const pair = /^\(?(\d+)\s*,\s*(\d+)\)?$/.exec(query) ?? /^(?:r(\d+))?t(\d+)$/.exec(query);
    if (pair) tests.push((node) => ring[node] === Number(pair[1] ?? 0) && local[node] === Number(pair[2]));
    if (/^(\d+|0x[\da-f]+)$/i.test(query)) {
      const [high, low] = [BigInt(query) >> 32n, BigInt(query) & 0xffffffffn].map(Number);
      tests.push((node) => local[node] === low && (high === 0 || ring[node] === high));
    }
    if (/^T\d+$/.test(query)) {
      const tensor = Number(query.slice(1)) + 1;
      tests.push((node) => args[node].some((value, at) => at % 3 === 1 && value === tensor));
    }
    return [...local.keys()].filter((node) => tests.some((test) => test(node)));
  }
}

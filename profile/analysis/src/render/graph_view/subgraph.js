// The tasks that are drawn, numbered afresh: all of them, or those around one.

/** About the most tasks that are drawn around one, and how many edges away they may be. */
const NEAR_TASKS = 60;
const NEAR_STEPS = 3;

/** A task with its nearest producers and consumers, and theirs while there is room. */
function nodesAround(tasks, centre) {
  const near = new Set([centre]);
  for (const [linksOf, ends] of [[tasks.linksIn, tasks.from], [tasks.linksOut, tasks.to]]) {
    const most = near.size + NEAR_TASKS / 2;
    let rim = [centre];
    for (let step = 0; step < NEAR_STEPS; step++) {
      const next = new Set(rim.flatMap((node) => Array.from(linksOf(node), (link) => ends[link])));
      if (step && near.size + next.size > most) break;
      rim = [...next].slice(0, 10 * NEAR_TASKS);
      for (const node of rim) near.add(node);
    }
  }
  return [...near].sort((a, b) => a - b);
}

class Subgraph {
  /** `nodes` are those of `tasks` to draw. */
  constructor(tasks, nodes) {
    Object.assign(this, { tasks, nodes, count: nodes.length });
    this.places = new Int32Array(tasks.count).fill(-1);
    nodes.forEach((node, place) => (this.places[node] = place));
    this.links = Int32Array.from(tasks.from.keys()).filter(
      (link) => this.places[tasks.from[link]] >= 0 && this.places[tasks.to[link]] >= 0,
    );
    this.from = this.links.map((link) => this.places[tasks.from[link]]);
    this.to = this.links.map((link) => this.places[tasks.to[link]]);
    this.linksIn = groupBy(this.to, this.count);
    this.linksOut = groupBy(this.from, this.count);
  }

  /** The number here of one of the run's tasks, or null if it is not drawn. */
  place(node) {
    return this.places[node] >= 0 ? this.places[node] : null;
  }

  kind(node) {
    return this.tasks.kind(this.nodes[node]);
  }

  /** The name of its fill's variable. */
  colour(node) {
    return this.tasks.kernels[this.kind(node).kernel]?.colour ?? "no-kernel";
  }

  isInChain(node) {
    return this.tasks.isInChain[this.nodes[node]] === 1;
  }

  reason(link) {
    return this.tasks.reason(this.links[link]);
  }

  title(node) {
    return this.tasks.title(this.nodes[node]);
  }

  /** The second line of a task's box. */
  subtitle(node) {
    const { tasks } = this;
    const own = this.nodes[node];
    return `${tasks.name(own)}  ↓${tasks.linksIn(own).length} ↑${tasks.linksOut(own).length}`;
  }

  argCount(node) {
    return this.tasks.argCount(this.nodes[node]);
  }

  arg(node, place) {
    return this.tasks.arg(this.nodes[node], place);
  }
}

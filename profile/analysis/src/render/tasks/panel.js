// The panel that says what is known of the selected task.

/** How many neighbours are listed at a time. */
const LISTED = 50;
const CORES = ["the matrix core", "the first vector core", "the second vector core"];
const KINDS = {
  alloc: "only allocates tensors",
  dummy: "runs no kernel, and only orders other tasks",
  join: "was not submitted: it stands for its producers, to save edges",
};
const CAUSES = {
  explicit: "ordered explicitly",
  creator: "a tensor that the producer created",
  read_after_write: "read after write",
  predicate: "predicate",
  write_after_read: "write after read (reused memory)",
  write_after_write: "write after write (reused memory)",
};

function connectPanel(panel, selection) {
  selection.onSelect((node) => {
    panel.hidden = node === null;
    if (node !== null) panel.replaceChildren(...describe(selection, node));
    panel.scrollTop = 0;
  });
}

function describe(selection, node) {
  const { tasks } = selection;
  const kind = tasks.kind(node);
  const facts = [
    ...kind.functions.map((id, slot) => id !== null && `function ${id}${kind.class === "mix" ? ` on ${CORES[slot]}` : ""}`),
    KINDS[kind.class],
    kind.blocks > 1 && counted(kind.blocks, "block"),
    kind.predicated && "runs only if its predicate holds",
    kind.manual && "in a manual scope",
    tasks.isInChain[node] && "in the longest chain",
    `id ${tasks.id(node)}`,
  ];
  const about = [
    element("h2", {}, `${tasks.name(node)} ${tasks.title(node)}`),
    tasks.times && !KINDS[kind.class] && element("p", { className: "ran" }, tasks.times.describe(node)),
    kind.site && element("p", {}, `Submitted at ${kind.site}`),
    element("p", { className: "faint" }, facts.filter(Boolean).join(" · ")),
  ];
  const args = Array.from({ length: tasks.argCount(node) }, (_, place) => entry(...tasks.arg(node, place)));
  const edges = tasks.data.hasEdges
    ? [neighbours(selection, "producer", tasks.producers(node)), neighbours(selection, "consumer", tasks.consumers(node))]
    : [element("p", { className: "faint" }, "Its producers are unknown, since the task graph was not recorded.")];
  return [
    element("button", { className: "close", ariaLabel: "Close", onclick: () => selection.select(null) }, "×"),
    element("section", {}, ...about.filter(Boolean)),
    ...edges,
    ...(args.length ? [element("section", {}, element("h3", {}, counted(args.length, "argument")), element("ul", {}, ...args))] : []),
  ];
}

function entry(first, second) {
  return element("li", {}, first, element("p", { className: "faint" }, second));
}

function neighbours(selection, noun, all) {
  const { tasks } = selection;
  const byTitle = [...Map.groupBy(all, ({ node }) => tasks.title(node))].sort((a, b) => b[1].length - a[1].length);
  const tally = byTitle.slice(0, 6).map(([title, same]) => `${same.length} × ${title}`);
  const list = element("ul", {});
  const more = element("button", { onclick: () => extend() }, "More");
  const extend = () => {
    for (const it of all.slice(list.children.length, list.children.length + LISTED)) {
      const name = link(`${tasks.name(it.node)} ${tasks.title(it.node)}`, () => selection.select(it.node));
      list.append(entry(name, why(tasks, it)));
    }
    more.hidden = list.children.length === all.length;
  };
  extend();
  const summary = element("p", { className: "faint", hidden: all.length < 5 }, tally.join(", "));
  return element("section", { className: `${noun}s` }, element("h3", {}, counted(all.length, noun)), summary, list, more);
}

/** Such as `read after write, argument 1 · redundant`. */
function why(tasks, { node, link, isJoined }) {
  const { routes, redundant } = tasks.reason(link);
  const causes = routes.map(({ cause, head, partial }) => {
    const arg = head === null ? "" : `, argument ${parseInt(tasks.arg(tasks.to[link], head)[0])}`;
    return `${CAUSES[cause]}${partial ? " in part" : ""}${arg}`;
  });
  const ended = tasks.times?.ran(node) && `ended at ${showTime(tasks.times.end[node], 6).replace(" ", "\u00a0")}`;
  const words = isJoined ? ["through a join"] : [...new Set(causes), redundant && "redundant"];
  return [...words, ended].filter(Boolean).join(" · ");
}

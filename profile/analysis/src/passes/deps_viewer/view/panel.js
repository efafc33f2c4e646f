// What is known of one task.

/** How many neighbours are listed at a time. */
const LISTED = 50;
const CORES = ["AIC", "AIV0", "AIV1"];

/** The panel's contents for `node`. `go(node)` selects another task, or with null none. */
function describe(model, node, go) {
  const kind = model.kind(node);
  const facts = [
    ...kind.kernels.map((id, slot) => id !== null && `function ${id} on ${CORES[slot]}`),
    kind.class === "alloc" && "only allocates",
    kind.class === "dummy" && "only joins edges",
    kind.blocks > 1 && counted(kind.blocks, "block"),
    kind.manual && "in a manual scope",
  ];
  const args = Array.from({ length: model.argCount(node) }, (_, place) => entry(...model.arg(node, place)));
  return [
    element("button", { className: "close", ariaLabel: "Close", onclick: () => go(null) }, "×"),
    element("h2", {}, kind.title),
    element("p", {}, `Task ${model.label(node)}, id ${model.id(node)}`),
    element("p", { className: "faint" }, facts.filter(Boolean).join(" · ")),
    element("h3", {}, counted(args.length, "argument")),
    element("ul", {}, ...args),
    ...neighbours(model, "producer", model.linksIn(node), model.from, go),
    ...neighbours(model, "consumer", model.linksOut(node), model.to, go),
  ];
}

function entry(first, second) {
  return element("li", {}, first, element("p", { className: "faint" }, second));
}

function neighbours(model, noun, links, ends, go) {
  const byTitle = [...Map.groupBy(links, (link) => model.kind(ends[link]).title)];
  const tally = byTitle.sort((a, b) => b[1].length - a[1].length).map(([title, all]) => `${all.length} × ${title}`);
  const list = element("ul", {});
  const more = element("button", { onclick: () => extend() }, "More");
  const extend = () => {
    for (const link of links.subarray(list.children.length, list.children.length + LISTED)) {
      const name = `${model.label(ends[link])} ${model.kind(ends[link]).title}`;
      list.append(entry(element("button", { onclick: () => go(ends[link]) }, name), why(model, link)));
    }
    more.hidden = list.children.length === links.length;
  };
  extend();
  const summary = element("p", { className: "faint", hidden: links.length < 5 }, tally.join(", "));
  return [element("h3", {}, counted(links.length, noun)), summary, list, more];
}

/** Such as `tensormap, for argument 1 · redundant`. */
function why(model, link) {
  const { routes, redundant } = model.reason(link);
  const causes = routes.map(({ source, head, partial }) => {
    const arg = head === null ? "" : `, for argument ${parseInt(model.arg(model.to[link], head)[0])}`;
    return `${source}${partial ? " (partial)" : ""}${arg}`;
  });
  return [...new Set(causes), ...(redundant ? ["redundant"] : [])].join(" · ");
}

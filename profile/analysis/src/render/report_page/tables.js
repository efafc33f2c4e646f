// Ties a report's tables and sentences to the selection.

/** How many tasks the table under the timeline lists. */
const SLOWEST = 8;

/** Keeps `root` filled with the slowest of the tasks that match, and the selected one. */
function connectTaskTable(root, selection) {
  const { tasks } = selection;
  const { times } = tasks;
  const columns = [
    ["Task", "", (node) => link(tasks.name(node), () => selection.select(node))],
    ["Kernel", "", (node) => tasks.title(node)],
    ["Longest run", "right", (node) => showTime(times.longest[node])],
    ["Start", "right", (node) => showTime(times.start[node], 6)],
    ...(tasks.data.hasEdges ? [["Producers", "right", (node) => String(tasks.producers(node).length)]] : []),
    ["Critical path", "", (node) => (times.isCritical[node] ? "on it" : "")],
  ];
  const row = (node) => {
    const cells = columns.map(([, className, cell]) => element("td", { className }, cell(node)));
    return element("tr", { className: node === selection.node ? "selected" : "" }, ...cells);
  };
  let slowest = [];
  const show = () => {
    const nodes = new Set(slowest);
    if (selection.node !== null && times.ran(selection.node)) nodes.add(selection.node);
    const heading = element("tr", {}, ...columns.map(([name, className]) => element("th", { className }, name)));
    const title = element("h3", {}, selection.matches ? "The slowest tasks that match" : "The slowest tasks");
    root.replaceChildren(title, element("table", {}, heading, ...[...nodes].map(row)));
    root.hidden = nodes.size === 0;
  };
  selection.onSelect(show);
  selection.onSearch(() => {
    const ran = (selection.matches ?? [...times.start.keys()]).filter((node) => times.ran(node));
    slowest = ran.sort((a, b) => times.longest[b] - times.longest[a]).slice(0, SLOWEST);
    show();
  });
}

/** Makes each name in a table of kernels a search, and marks the rows of the selected task. */
function connectKernelTable(table, selection, view) {
  const { tasks } = selection;
  const rows = [...table.rows].slice(1).map((row) => ({ row, name: row.cells[0].textContent }));
  for (const { row, name } of rows) {
    const find = () => {
      selection.search(name);
      bringIntoView(view);
    };
    row.cells[0].replaceChildren(link(name, find));
  }
  selection.onSelect((node) => {
    const own = node === null ? [] : [tasks.title(node), tasks.label(node), ...tasks.kind(node).title.split(" + ")];
    for (const { row, name } of rows) row.classList.toggle("selected", own.includes(name));
  });
}

/** Makes every mention of a task in `root`, such as `r2t176`, select it. */
function linkTaskNames(root, selection) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) {
    if (!walker.currentNode.parentElement.closest("script, code, kbd, button, output, svg")) texts.push(walker.currentNode);
  }
  for (const text of texts) {
    const pieces = text.data.split(/(?<![\w./-])((?:r\d+|g\d+)?t\d+)(?![\w/-])/);
    if (pieces.length === 1) continue;
    const linked = pieces.map((piece, place) => {
      const [node] = place % 2 ? selection.tasks.spelled(piece) : [];
      return node === undefined ? piece : link(piece, () => selection.select(node));
    });
    text.replaceWith(element("span", {}, ...linked));
  }
}

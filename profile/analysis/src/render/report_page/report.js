// Starts a report, and switches between its chips or steps.

/** Brings one capture's views to life. */
function startPane(root) {
  const data = embedded(root, "tasks");
  if (!data) return { root, views: [] };
  const selection = new Selection(new Tasks(data));
  const { tasks } = selection;
  const views = [];
  linkTaskNames(root, selection);
  const timeline = embedded(root, "timeline");
  if (timeline) {
    tasks.times = new Times(timeline, tasks.count);
    views.push(new Timeline(root.querySelector(".timeline"), timeline, selection));
    connectTaskTable(root.querySelector(".slowest"), selection);
    for (const table of root.querySelectorAll(".kernels table")) connectKernelTable(table, selection, views[0]);
  }
  connectPanel(root.querySelector(".task"), selection);
  const graph = root.querySelector(".graph");
  if (graph) views.push(new GraphView(graph, selection));
  return { root, selection, views };
}

let pane = startPane(document.querySelector(".pane"));
pane.selection?.restore();
listenForKeys(() => pane);

/** Only the pane that is shown is in the document, so the ids of its sections are unique. */
const started = new Map([[pane.root.dataset.part, pane]]);

function showPart(name) {
  const template = [...document.querySelectorAll("template")].find((it) => it.dataset.part === name);
  const root = started.get(name)?.root ?? (template && document.importNode(template.content.firstElementChild, true));
  if (!root) return;
  if (root !== pane.root) {
    pane.root.replaceWith(root);
    if (!started.has(name)) started.set(name, startPane(root));
    pane = started.get(name);
    pane.selection?.restore();
  }
  for (const row of document.querySelectorAll(".parts [data-part]")) {
    row.classList.toggle("selected", row.dataset.part === name);
    row.querySelector("button").ariaPressed = row.dataset.part === name;
  }
  for (const menu of document.querySelectorAll("select[name=part]")) menu.value = name;
  remember("part", name);
}

for (const row of document.querySelectorAll(".parts [data-part]")) row.onclick = () => showPart(row.dataset.part);
for (const menu of document.querySelectorAll("select[name=part]")) menu.onchange = () => showPart(menu.value);
showPart(choices.part ?? pane.root.dataset.part);

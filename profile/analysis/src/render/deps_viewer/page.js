// Starts the page of `deps-viewer`.

const root = document.querySelector(".graph");
if (root) {
  const selection = new Selection(new Tasks(embedded(document, "tasks")));
  connectPanel(root.querySelector(".task"), selection);
  const views = [new GraphView(root, selection)];
  selection.restore();
  listenForKeys(() => ({ selection, views }));
}

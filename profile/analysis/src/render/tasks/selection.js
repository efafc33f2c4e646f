// The one selected task and the one search, which every view of a run follows.

class Selection {
  node = null;
  query = "";
  /** The tasks that the query matches, in the order that they ran, and a flag for each task. Null with no query. */
  matches = null;
  isMatch = null;
  #selectListeners = [];
  #searchListeners = [];

  constructor(tasks) {
    this.tasks = tasks;
  }

  /** The flags by which views dim the other tasks. One match is simply selected, and dims nothing. */
  get highlighted() {
    return this.matches?.length === 1 ? null : this.isMatch;
  }

  /** `listener(node, by)` is told the task, or null, and the view in which it was clicked. */
  onSelect(listener) {
    this.#selectListeners.push(listener);
  }

  onSearch(listener) {
    this.#searchListeners.push(listener);
  }

  select(node, { by } = {}) {
    this.node = node;
    for (const listener of this.#selectListeners) listener(node, by);
    remember("task", node === null ? null : this.tasks.id(node));
  }

  search(query) {
    const { tasks } = this;
    this.query = query;
    this.matches = query.trim() ? tasks.search(query.trim()) : null;
    if (tasks.times) this.matches?.sort((a, b) => tasks.times.start[a] - tasks.times.start[b] || a - b);
    this.isMatch = this.matches && new Uint8Array(tasks.count);
    for (const node of this.matches ?? []) this.isMatch[node] = 1;
    for (const listener of this.#searchListeners) listener();
    remember("query", query);
  }

  /** Selects the next match, or with -1 the one before. */
  step(direction) {
    const { matches } = this;
    if (!matches?.length) return;
    const place = matches.indexOf(this.node);
    this.select(matches.at(place < 0 ? Math.min(direction, 0) : (place + direction) % matches.length));
  }

  /** Takes up what was chosen before the page was left, or on another chip or step. */
  restore() {
    const { query = "", task } = choices;
    this.search(query);
    this.select((task && this.tasks.spelled(task).find((node) => this.tasks.id(node) === task)) ?? null);
  }
}

/** Scrolls a view to the top of the window, where the panel cannot hide it. */
function bringIntoView(view) {
  if (!view.root.closest(".whole")) view.root.scrollIntoView({ block: "start" });
}

/** Ties a view's `search` and `found` controls to the selection. */
function connectSearch(view, selection) {
  const { search, found } = view.controls;
  search.oninput = () => {
    selection.search(search.value);
    if (selection.matches?.length === 1) selection.step(1);
    bringIntoView(view);
  };
  search.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    selection.step(event.shiftKey ? -1 : 1);
    bringIntoView(view);
  };
  const show = () => {
    const { matches, node, query } = selection;
    if (search.value !== query) search.value = query;
    const place = matches?.indexOf(node) ?? -1;
    if (!matches) found.value = "";
    else if (place >= 0) found.value = `Match ${place + 1} of ${matches.length}`;
    else found.value = counted(matches.length, "task") + (matches.length ? "; Enter goes to each" : "");
  };
  selection.onSearch(show);
  selection.onSelect(show);
}

/** Makes `/`, `f` and Esc work wherever the focus is. `current()` gives the selection and its views. */
function listenForKeys(current) {
  document.addEventListener("keydown", (event) => {
    const { selection, views } = current();
    if (!views.length || event.ctrlKey || event.metaKey || event.altKey) return;
    const isTyping = event.target.matches("input[type=search]");
    const distance = ({ root }) => Math.abs(root.getBoundingClientRect().top - innerHeight / 8);
    const [view] = views.toSorted((a, b) => distance(a) - distance(b));
    if (event.key === "Escape") {
      if (selection.node === null) selection.search("");
      selection.select(null);
      event.target.blur();
    } else if (event.key === "/" && !isTyping) {
      view.controls.search.focus();
      view.controls.search.select();
      bringIntoView(view);
    } else if (event.key === "f" && !isTyping) view.fit();
    else return;
    event.preventDefault();
  });
}

// What the scripts of every page share.

/** The value that `page::embed` put in `root` under `name`, or null. */
function embedded(root, name) {
  return JSON.parse(root.querySelector(`script[data-name=${name}]`)?.textContent ?? null);
}

/** A new element. Children that are strings become text, never markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A count and its noun, such as `1 task` or `2 tasks`. */
function counted(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

const DIGIT_VALUES = new Uint8Array(128);
[..."ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"].forEach((digit, value) => {
  DIGIT_VALUES[digit.charCodeAt(0)] = value;
});

/** The numbers of a `page::Column`. */
function column(text) {
  const numbers = [];
  for (let at = 0, value = 0, weight = 1; at < text.length; at++) {
    const bits = DIGIT_VALUES[text.charCodeAt(at)];
    value += (bits & 31) * weight;
    weight *= 32;
    if (bits & 32) continue;
    numbers.push(value % 2 ? -(value + 1) / 2 : value / 2);
    value = 0;
    weight = 1;
  }
  return Float64Array.from(numbers);
}

/** The controls in `root`, by name. */
function controlsOf(root) {
  return Object.fromEntries([...root.querySelectorAll("[name]")].map((it) => [it.name, it]));
}

/** A button that looks like a link. */
function link(text, onclick) {
  return element("button", { className: "link", onclick }, text);
}

/** What the reader has chosen. It lives in the history's entry, so Back and Reload restore it. */
const choices = { ...history.state };
addEventListener("hashchange", () => history.replaceState(choices, ""));

function remember(key, value) {
  if (choices[key] === value) return;
  choices[key] = value;
  history.replaceState(choices, "");
}

/** Sets a checkbox or a menu to what was chosen before, and calls `apply` whenever it changes. */
function bindChoice(control, apply) {
  const property = control.type === "checkbox" ? "checked" : "value";
  control[property] = choices[control.name] ?? control[property];
  control.onchange = () => {
    remember(control.name, control[property]);
    apply();
  };
}

/** A duration in the unit that suits it. */
function showTime(ns, digits = 3) {
  const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "us"]].find(([size]) => ns >= size) ?? [1, "ns"];
  return `${Number((ns / size).toPrecision(digits))} ${unit}`;
}

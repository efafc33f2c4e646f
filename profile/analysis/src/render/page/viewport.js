/**
 * A canvas that pans and zooms by mouse, touch and keys, and is redrawn at most once a frame.
 * The point (x, y) of the scene is at `((x - left) * scale, (y - top) * scale)` on the canvas.
 */
class Viewport {
  left = 0;
  top = 0;
  scale = 1;
  scales = { least: 1e-6, most: 4 };
  #pointers = new Map();
  #travel = 0;
  #stale = false;

  /** `draw(context, colour)` paints in CSS pixels, and `pick(event)` is told of a click that is no drag. */
  constructor(canvas, { draw, pick }) {
    Object.assign(this, { canvas, draw, pick });
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.#drag(event));
    canvas.addEventListener("pointerup", (event) => this.#release(event));
    canvas.addEventListener("pointercancel", (event) => this.#pointers.delete(event.pointerId));
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    canvas.addEventListener("keydown", (event) => this.#key(event));
    new ResizeObserver(() => this.redraw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
  }

  get width() {
    return this.canvas.clientWidth;
  }

  get height() {
    return this.canvas.clientHeight;
  }

  /** The scene's point under a mouse event. */
  at(event) {
    return [this.left + event.offsetX / this.scale, this.top + event.offsetY / this.scale];
  }

  /** Puts a point of the scene in the middle. */
  centre(x, y, scale = this.scale) {
    Object.assign(this, { scale, left: x - this.width / 2 / scale, top: y - this.height / 2 / scale });
    this.redraw();
  }

  pan(right, down) {
    this.left -= right / this.scale;
    this.top -= down / this.scale;
    this.redraw();
  }

  /** Zooms about a point of the canvas. */
  zoom(factor, x = this.width / 2, y = this.height / 2) {
    this.pan(-x, -y);
    this.scale = Math.min(Math.max(this.scale * factor, this.scales.least), this.scales.most);
    this.pan(x, y);
  }

  redraw() {
    if (this.#stale) return;
    this.#stale = true;
    requestAnimationFrame(() => {
      this.#stale = false;
      if (!this.width) return;
      this.canvas.width = Math.round(this.width * devicePixelRatio);
      this.canvas.height = Math.round(this.height * devicePixelRatio);
      const context = this.canvas.getContext("2d");
      context.scale(devicePixelRatio, devicePixelRatio);
      const style = getComputedStyle(this.canvas);
      this.draw(context, (name) => style.getPropertyValue(`--${name}`));
    });
  }

  #press(event) {
    if (event.button !== 0) return;
    this.canvas.setPointerCapture(event.pointerId);
    this.#travel = this.#pointers.size ? Infinity : 0;
    this.#pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
  }

  #drag(event) {
    const from = this.#pointers.get(event.pointerId);
    if (!from) return;
    const to = [event.offsetX, event.offsetY];
    const other = [...this.#pointers.values()].find((point) => point !== from);
    const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    this.#pointers.set(event.pointerId, to);
    this.#travel += apart(from, to);
    if (other) this.zoom((apart(to, other) + 1) / (apart(from, other) + 1), ...other);
    else this.pan(to[0] - from[0], to[1] - from[1]);
  }

  #release(event) {
    if (this.#pointers.delete(event.pointerId) && this.#travel < 5) this.pick(event);
  }

  #wheel(event) {
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const across = event.deltaX * unit;
    const along = event.deltaY * unit;
    const isSideways = Math.abs(across) > Math.abs(along);
    // In a longer page the plain wheel always scrolls the page.
    if (!isSideways && !event.ctrlKey && !event.metaKey && !this.canvas.closest(".whole")) return;
    event.preventDefault();
    if (isSideways) return this.pan(-across, 0);
    // A pinch on a touchpad comes as small steps with the control key.
    const steps = Math.min(Math.max(along / (event.ctrlKey ? 70 : 300), -0.6), 0.6);
    this.zoom(2 ** -steps, event.offsetX, event.offsetY);
  }

  #key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const step = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] }[event.key];
    const factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 }[event.key];
    if (step) this.pan(...step);
    if (factor) this.zoom(factor);
    if (step || factor) event.preventDefault();
  }
}

// The two lists beside the picture: the videos with their progress, and the classes with their keys.

import { button, make } from "./dom.js";

export class VideoList {
  constructor(onChoose) {
    Object.assign(this, { onChoose, rows: [], toReview: new Set() });
    this.heading = make("h3", {}, "Videos");
    this.body = make("div", { className: "videos", role: "listbox", ariaLabel: "videos" });
    this.node = make("nav", {}, this.heading, this.body);
  }

  fill(names) {
    this.rows = names.map((name, item) => {
      const parts = [make("b", {}, name), make("div", { className: "miniature" }), make("small")];
      const properties = { role: "option", ariaLabel: name, onclick: () => this.onChoose(item) };
      return make("div", properties, ...parts, make("small", { className: "review" }));
    });
    this.body.replaceChildren(...this.rows);
  }

  select(item) {
    this.rows.forEach((row, n) => (row.ariaSelected = n === item));
    const above = this.rows[item].offsetTop - this.body.scrollTop;
    if (above < 0 || above + this.rows[item].offsetHeight > this.body.clientHeight) {
      this.body.scrollTop += above - this.body.clientHeight / 3;
    }
  }

  update(item, { progress = "", review = "", blocks = [] }) {
    const [, miniature, done, flag] = this.rows[item].children;
    const stops = blocks.map(([from, to, colour]) => `${colour} ${100 * from}% ${100 * to}%`);
    miniature.style.backgroundImage = stops.length ? `linear-gradient(90deg, ${stops})` : "";
    [done.textContent, flag.textContent] = [progress, review];
    if (review) this.toReview.add(item);
    else this.toReview.delete(item);
    this.heading.textContent = this.toReview.size
      ? `Videos: ${this.toReview.size} to review`
      : "Videos";
  }
}

export class ClassList {
  // `keyOf` gives the key of a position in the list. `onAdd` gets what is typed as a new name.
  constructor({ title, kind, keyOf, onChoose, onAdd }, ...actions) {
    Object.assign(this, { keyOf, onChoose });
    const input = make("input", { placeholder: `Add a ${kind}…`, ariaLabel: `new ${kind}` });
    input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing || !input.value.trim()) return;
      onAdd(kind, input.value);
      input.value = "";
    };
    this.body = make("div", { className: "classes" });
    this.actions = make("div", { className: "bar" }, ...actions);
    this.node = make("section", {}, make("h3", {}, title), this.body, input, this.actions);
  }

  fill(classes) {
    this.actions.hidden = !classes.length;
    if (this.filled === (this.filled = JSON.stringify(classes))) return;
    const buttons = classes.map(({ name, colour }, position) => {
      const node = button(name, this.keyOf(position), (event) => this.onChoose(position, event));
      Object.assign(node, { title: name }).style.borderLeftColor = colour;
      return node;
    });
    this.body.replaceChildren(...buttons);
  }

  press(isPressed) {
    [...this.body.children].forEach((node, position) => (node.ariaPressed = isPressed(position)));
  }
}

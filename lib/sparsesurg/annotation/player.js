// What the editors share: a picture, a scrubber, keys, and one command to the kernel at a time.

function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children); // strings stay text
  return node;
}

function button(label, key, act, { colour, pressed, disabled = false } = {}) {
  const node = make("button", { onclick: act, disabled }, key ? make("kbd", {}, key) : "", label);
  node.ariaLabel = label;
  if (colour) node.style.borderLeft = `9px solid ${colour}`;
  if (pressed !== undefined) node.ariaPressed = pressed;
  return node;
}

function clock(seconds) {
  return new Date(1000 * seconds).toISOString().slice(seconds < 3600 ? 14 : 11, 19);
}

class Player {
  constructor(model, el) {
    this.model = model;
    this.queue = [];
    this.position = this.scene.position;
    this.image = make("img", { draggable: false, alt: "" });
    this.screen = make("div", { className: "screen" }, this.image);
    this.chooser = make("select", { ariaLabel: "video", onchange: () => this.open() });
    this.scrubber = make("input", { type: "range", ariaLabel: "frame" });
    this.scrubber.oninput = () => this.go(this.scrubber.valueAsNumber);
    this.status = make("div", { role: "status" });
    this.root = make("div", { className: "sparsesurg", tabIndex: 0 });
    this.root.dataset.lmSuppressShortcuts = true; // or JupyterLab takes the keys
    this.root.onkeydown = (event) => this.keyed(event);
    // Redrawing replaces the buttons, which would take the keyboard's focus with them.
    this.root.onmousedown = (event) => {
      if (event.target.closest("select, input")) return;
      event.preventDefault();
      this.root.focus({ preventScroll: true });
    };
    el.append(this.root);
    model.on("change:scene", () => this.answered());
  }

  get scene() {
    return this.model.get("scene");
  }

  // Commands wait their turn, so none is lost. Of several moves in a row, only the last matters.
  send(command) {
    if (command.do === "show" && this.queue.length > 1 && this.queue.at(-1).do === "show") {
      this.queue.pop();
    }
    if (this.queue.push(command) === 1) this.transmit(command);
    this.root.ariaBusy = true;
    this.watch();
  }

  transmit(command) {
    this.model.send(command);
  }

  here(command, details) {
    this.send({ do: command, position: this.position, ...details });
    return true;
  }

  watch() {
    clearTimeout(this.alarm);
    const warning = "The kernel isn't answering, so nothing is being saved. Run this cell again.";
    if (this.queue.length) this.alarm = setTimeout(() => this.say(warning, true), 8000);
  }

  answered() {
    this.queue.shift();
    if (this.queue.length) this.transmit(this.queue[0]);
    else this.position = this.scene.position;
    this.watch();
    this.refresh();
  }

  open() {
    this.position = 0;
    this.send({ do: "open", item: this.chooser.selectedIndex });
    this.root.focus({ preventScroll: true });
  }

  go(position) {
    this.position = Math.max(0, Math.min(position, this.scene.length - 1));
    this.send({ do: "show", position: this.position });
    this.point();
  }

  keyed(event) {
    if (event.target === this.chooser || event.altKey) return;
    const steps = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (steps) this.go(this.position + steps * (event.shiftKey ? 10 : 1));
    else if (event.key.toLowerCase() === "z" && !event.shiftKey) this.undo();
    else if (event.ctrlKey || event.metaKey || event.repeat || !this.pressed(event)) return;
    event.preventDefault();
    event.stopPropagation();
  }

  undo() {
    this.send({ do: "undo" });
  }

  say(words, failed) {
    this.status.textContent = words;
    this.status.className = failed ? "failed" : "";
  }

  placed(className, start, { end, background = "", title = "" } = {}, ...children) {
    const node = make("div", { className, title }, ...children);
    const share = (steps) => `${(100 * steps) / this.scene.length}%`;
    Object.assign(node.style, { left: share(start), width: end ? share(end - start) : "", background });
    return node;
  }

  point() {
    this.scrubber.max = this.scene.length - 1;
    this.scrubber.value = this.position;
    this.root.style.setProperty("--here", `${(100 * (this.position + 0.5)) / this.scene.length}%`);
  }

  refresh() {
    const { items, item, status, failed, length } = this.scene;
    if (items.join() !== [...this.chooser.options].map((option) => option.text).join()) {
      this.chooser.replaceChildren(...items.map((name) => make("option", {}, name)));
    }
    this.chooser.selectedIndex = item;
    URL.revokeObjectURL(this.image.src);
    this.image.src = URL.createObjectURL(new Blob([this.model.get("picture")]));
    if (status || !this.status.className) this.say(status, failed);
    this.point();
    if (length) this.draw();
    this.root.ariaBusy = this.queue.length > 0;
  }
}

// The digits 1 to 9 and 0 by their place on the keyboard, so that Shift and layouts don't matter.
function digit(event) {
  const found = event.code.match(/^(?:Digit|Numpad)(\d)$/);
  return found ? (Number(found[1]) + 9) % 10 : Infinity;
}

// The page of `sparsesurg annotate`: each editor in a tab, with a WebSocket in place of a widget's model.

class SocketModel {
  restartHint = "Start sparsesurg annotate again, and open the address that it prints.";
  listeners = {};

  constructor(name) {
    this.socket = new WebSocket(new URL(`${name}.socket`, location.href.replace(/^http/, "ws")));
    this.socket.binaryType = "arraybuffer";
    this.opened = new Promise((resolve) => (this.socket.onopen = resolve));
    this.socket.onclose = () => this.listeners["comm:close"]();
    let buffers = []; // a reply's buffers come just before it
    this.socket.onmessage = ({ data }) => {
      if (typeof data !== "string") return buffers.push(data);
      this.listeners["msg:custom"](JSON.parse(data), buffers);
      buffers = [];
    };
  }

  on(event, listener) {
    this.listeners[event] = listener;
  }

  send(request) {
    this.opened.then(() => this.socket.send(JSON.stringify(request)));
  }
}

const tabs = [...document.querySelectorAll("[role=tab]")];
const panels = new Map();

async function showTab() {
  const current = tabs.find((tab) => tab.hash === location.hash) ?? tabs[0];
  const name = current.hash.slice(1);
  for (const tab of tabs) tab.ariaSelected = tab === current;
  for (const [other, panel] of panels) panel.hidden = other !== name;
  if (!panels.has(name)) {
    panels.set(name, document.body.appendChild(document.createElement("main")));
    const { default: editor } = await import(`./${name}.js`);
    editor.render({ model: new SocketModel(name), el: panels.get(name) });
  }
  panels.get(name).firstChild?.focus();
}

addEventListener("hashchange", showTab);
showTab();

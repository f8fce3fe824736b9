// Where an editor's parts stand on the page, and how it keeps the keyboard.

import { button, make } from "./dom.js";
import { SPEEDS } from "./playback.js";

// The nodes that the editor fills in. `help` lists keys and their meanings.
export function layOut(editor, help) {
  const speeds = SPEEDS.map((speed) => make("option", { selected: speed === 1 }, `${speed}×`));
  const keys = help.flatMap(([key, meaning]) => [make("kbd", {}, key), make("span", {}, meaning)]);
  const nodes = {
    root: make("div", { className: "sparsesurg", tabIndex: 0 }),
    alert: make("div", { role: "alert" }),
    help: make("div", { className: "help", hidden: true }, ...keys),
    side: make("aside"),
    playButton: button("Play", "Space", () => editor.togglePlay()),
    speed: make("select", { ariaLabel: "speed", onchange: () => editor.changeSpeed(0) }, ...speeds),
    readout: make("span", { className: "readout" }),
    actions: make("span", { className: "bar" }),
    status: make("div", { role: "status" }),
    progress: make("div", { className: "progress" }),
  };
  const { root, alert, side, playButton, speed, readout, actions, status, progress } = nodes;
  const { list, screen, tracks } = editor;
  const transport = make("div", { className: "bar transport" });
  transport.append(playButton, speed, readout, actions);
  const footer = make("footer", {}, status, progress);
  const parts = [list.node, screen.node, side, transport, tracks.node, footer];
  screen.node.append(nodes.help);
  root.append(alert, make("div", { className: "layout" }, ...parts));
  holdKeyboard(root);
  return { ...nodes, transport };
}

function holdKeyboard(root) {
  const focus = () => root.focus({ preventScroll: true });
  root.dataset.lmSuppressShortcuts = true; // or JupyterLab takes the keys
  root.dataset.jpSuppressContextMenu = true;
  root.onmousedown = (event) => {
    if (event.target.closest("select, input")) return;
    event.preventDefault(); // a button that kept the focus would take Space and Enter
    focus();
  };
  root.onchange = ({ target }) => target.type !== "text" && focus();
  root.onkeyup = ({ key }) => key === "Escape" && focus();
}

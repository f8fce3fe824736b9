// The keys that all editors have.

import { neighbour } from "./dom.js";

export const PLAYER_HELP = [
  ["Space", "play or pause; < and > change the speed"],
  ["← →", "one step, or ten with Shift; Home and End go to the ends"],
  [", .", "one frame of the source video"],
  ["PgUp PgDn", "the previous or next video"],
  ["wheel", "zoom the picture or the tracks; + and − also zoom the tracks, and Shift pans them"],
  ["z, Shift z", "undo, redo"],
];

export function handleKey(editor, event) {
  if (event.target.closest("input, select") || event.altKey) return;
  if (event.target !== editor.root && [" ", "Enter"].includes(event.key)) return; // on a button
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const history = { z: () => editor.retrace(event.shiftKey ? "redo" : "undo") };
  const action =
    event.ctrlKey || event.metaKey
      ? { ...history, y: () => editor.retrace("redo") }[key]
      : (editor.editingKey(key, event) ?? history[key] ?? playerKey(editor, key, event));
  if (!action) return;
  event.preventDefault();
  event.stopPropagation();
  const repeatable = key.startsWith("Arrow") || ",.+=-[]".includes(key);
  if ((repeatable || !event.repeat) && !editor.drawing) action();
}

function playerKey(player, key, { shiftKey }) {
  const steps = shiftKey ? 10 : 1;
  const jump = (way) => () => neighbour(player.scene ? player.marks() : [], player.index, way);
  return {
    " ": () => player.togglePlay(),
    "<": () => player.changeSpeed(-1),
    ">": () => player.changeSpeed(1),
    ArrowLeft: () => player.move(() => player.afterSteps(-steps), "steps back"),
    ArrowRight: () => player.move(() => player.afterSteps(steps)),
    ",": () => player.move(() => player.index - 1, "frames back"),
    ".": () => player.move(() => player.index + 1, "frames"),
    ArrowUp: () => player.move(jump(-1)),
    ArrowDown: () => player.move(jump(1)),
    Home: () => player.move(() => 0),
    End: () => player.move(() => player.video.steps.at(-1)),
    PageUp: () => player.choose(() => player.item - 1),
    PageDown: () => player.choose(() => player.item + 1),
    "+": () => player.tracks.zoom(2),
    "=": () => player.tracks.zoom(2),
    "-": () => player.tracks.zoom(0.5),
    "?": () => player.toggleHelp(),
  }[key];
}

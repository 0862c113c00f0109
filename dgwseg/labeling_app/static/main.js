// The page's buttons and keys.

import { createElement, createIconButton } from "/web/dom.js";
import { showClassDialog } from "./dialogs.js";
import { Editor } from "./editor.js";
import { MeasureDialog } from "./measure_dialog.js";
import { renderPanels, renderScaleBar } from "./panels.js";
import { WEAR_FLAT_CLASS } from "./scene.js";
import { TOOLS } from "./tools.js";
import { createButton, getElement } from "./widgets.js";

const PAN_STEP = 200;
const KEY_ALIASES = { "Ctrl+Shift+Z": "Ctrl+Y", U: "Ctrl+Z", R: "Ctrl+Y", "=": "+", Backspace: "Delete" };
const ARROW_OFFSETS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const MOUSE_HELP = [
  { key: "0 to 9", title: "Give a class to the grit under the pointer" },
  { key: "Space", title: "Hold it to drag the image" },
  { key: "Arrows", title: "Move the image" },
];

const editor = new Editor(getElement("canvas"));
window.editor = editor; // for tests and benchmarks
const { viewer } = editor;
const measureDialog = new MeasureDialog(editor);
const adjustment = getElement("adjustment");

const defineAction = (title, key, icon, onclick, getState = {}) => ({ title, key, icon, onclick, ...getState });
const withImage = (operation) => () => viewer.image && operation();

function confirmSelectionOrFrame() {
  const shapes = editor.selection.shapes;
  if (shapes.length) editor.acceptShapes(shapes);
  else if (editor.frame) editor.checkRegion(editor.frame);
}

function toggleAdjustment() {
  adjustment.hidden = !adjustment.hidden;
  editor.notify();
}

/** The actions by the id of the element that holds their buttons. */
const ICON_ACTIONS = {
  tools: TOOLS.map((tool) =>
    defineAction(tool.title, tool.key, tool.icon, () => editor.selectTool(tool.id), {
      isPressed: () => editor.tool === tool,
    }),
  ),
  "navigation-actions": [
    defineAction("Previous image", ",", "chevron-left", () => editor.openAdjacentImage(-1)),
    defineAction("Next image", ".", "chevron-right", () => editor.openAdjacentImage(1)),
  ],
  "view-actions": [
    defineAction("Undo", "Ctrl+Z", "undo-2", () => editor.revertStep("undo"), {
      isDisabled: () => !editor.queue.history.undo.length,
    }),
    defineAction("Redo", "Ctrl+Y", "redo-2", () => editor.revertStep("redo"), {
      isDisabled: () => !editor.queue.history.redo.length,
    }),
    defineAction(
      "Zoom out",
      "-",
      "zoom-out",
      withImage(() => viewer.zoomBy(1 / 1.5)),
    ),
    defineAction(
      "Zoom in",
      "+",
      "zoom-in",
      withImage(() => viewer.zoomBy(1.5)),
    ),
    defineAction(
      "Whole image",
      "F",
      "maximize",
      withImage(() => viewer.fitBounds(viewer.imageBounds)),
    ),
    defineAction("Hide outlines", "H", "eye-off", () => editor.toggleOutlines(), {
      isPressed: () => !editor.scene.isVisible,
    }),
    defineAction("Brightness and contrast", "I", "contrast", toggleAdjustment, { isPressed: () => !adjustment.hidden }),
    defineAction("Keys", "?", "keyboard", () => getElement("help-dialog").showModal()),
  ],
};
const TEXT_ACTIONS = {
  "label-actions": [
    defineAction("Label here next", "N", "crosshair", () => editor.openNextRegion()),
    defineAction("Mark image as done", "O", "check-check", () => editor.checkImage()),
  ],
  "certificate-actions": [
    defineAction("Audit", "T", "clipboard-check", () => measureDialog.open({ prefersAudit: true }), {
      className: "primary",
    }),
    defineAction("Measure", "W", "file-badge", () => measureDialog.open({ prefersAudit: false })),
  ],
};
const KEY_ACTIONS = [
  defineAction("Delete the selection", "Delete", null, () => editor.submitForShapes("delete", editor.selection.shapes)),
  defineAction("Accept the selection, or check the frame", "Enter", null, confirmSelectionOrFrame),
  defineAction("Cancel a drag, or select nothing", "Escape", null, () => editor.clearSelection()),
  defineAction("Edit wear flats, or grits again", "Y", null, () => {
    editor.setActiveClass(editor.activeClass === WEAR_FLAT_CLASS ? "" : WEAR_FLAT_CLASS);
  }),
  defineAction("Smaller brush", "[", null, () => editor.setBrushDiameter(editor.brushDiameter / 2)),
  defineAction("Larger brush", "]", null, () => editor.setBrushDiameter(editor.brushDiameter * 2)),
];
const actions = [...Object.values(ICON_ACTIONS).flat(), ...Object.values(TEXT_ACTIONS).flat(), ...KEY_ACTIONS];

function createButtons(actionsByElement, createActionButton) {
  for (const [id, elementActions] of Object.entries(actionsByElement)) {
    for (const action of elementActions) action.button = getElement(id).appendChild(createActionButton(action));
  }
}

function renderButtons() {
  for (const { button, isPressed, isDisabled } of actions) {
    if (isPressed) button.ariaPressed = `${isPressed()}`;
    if (isDisabled) button.disabled = isDisabled();
  }
}

/** Return a key's name as the actions spell it. AltGr, which types brackets on many keyboards, is not Ctrl. */
function getKeyName(event) {
  const key = event.key.length === 1 ? event.key.toUpperCase() : event.key;
  const hasControl = (event.ctrlKey || event.metaKey) && !event.altKey;
  const name = hasControl ? `Ctrl+${event.shiftKey ? "Shift+" : ""}${key}` : key;
  return KEY_ALIASES[name] ?? name;
}

function setPanMode(isHeld) {
  viewer.isPanMode = isHeld || editor.tool.id === "pan";
  editor.notify();
}

function handleKeyDown(event) {
  const activatesControl = event.target.matches("button, input") && /^(Enter| |Arrow.*)$/.test(event.key);
  if (document.querySelector("dialog[open]") || activatesControl) return;
  const name = getKeyName(event);
  const action = actions.find(({ key }) => key === name);
  // The physical key is used, because the digits of some layouts need Shift.
  const digit = event.ctrlKey || event.metaKey || event.altKey ? null : event.code.match(/^(?:Digit|Numpad)(\d)$/)?.[1];
  if (digit && !(event.shiftKey && action)) {
    const className = digit === "0" ? "" : editor.state.classes[digit - 1]?.name;
    if (className !== undefined) editor.applyClass(className);
  } else if (action) action.onclick();
  else if (name === " ") setPanMode(true);
  else if (ARROW_OFFSETS[name] && viewer.image) viewer.panBy(...ARROW_OFFSETS[name].map((sign) => sign * PAN_STEP));
  else return;
  event.preventDefault();
}

function applyAdjustment() {
  const { brightness, contrast } = adjustment.elements;
  viewer.setAdjustment(2 ** brightness.valueAsNumber, 2 ** contrast.valueAsNumber);
}

/** Measure at once when the audit page has led back here. */
function measureAfterAudit() {
  if (!editor.state.certification) return;
  editor.removeEventListener("change", measureAfterAudit);
  history.replaceState(null, "", "/");
  measureDialog.open({ prefersAudit: false });
  if (editor.state.certification.audit.isUsable) measureDialog.measure();
}

createButtons(ICON_ACTIONS, createIconButton);
createButtons(TEXT_ACTIONS, createButton);
for (const { key, title } of [...actions, ...MOUSE_HELP]) {
  getElement("key-list").append(createElement("dt", {}, createElement("kbd", {}, key)), createElement("dd", {}, title));
}
for (const button of document.querySelectorAll("[data-close]")) button.onclick = () => button.closest("dialog").close();
getElement("edit-classes").onclick = () => showClassDialog(editor);
getElement("reopen-image").onclick = () => editor.openImage(editor.imageName);
adjustment.oninput = applyAdjustment;
adjustment.onreset = () => viewer.setAdjustment(1, 1);

window.addEventListener("keydown", handleKeyDown);
window.addEventListener("keyup", (event) => {
  if (event.key === " ") setPanMode(false);
  if (event.key === "Alt") event.preventDefault(); // it would open the browser's menu after an Alt-click
});
window.addEventListener("blur", () => setPanMode(false));
// A clicked button does not keep the focus, so that Enter and Space go on acting on the image.
window.addEventListener("mousedown", (event) => {
  if (event.target.closest("dialog")) return;
  if (event.target.closest("button")) event.preventDefault();
  if (!event.target.closest("input")) document.activeElement.blur();
});
viewer.map.on("postrender", () => renderScaleBar(editor));
editor.addEventListener("change", () => {
  renderButtons();
  renderPanels(editor);
});
if (location.hash === "#measure") editor.addEventListener("change", measureAfterAudit);
else history.replaceState(null, "", "/"); // the cookie has the token, and the history need not
editor.notify();

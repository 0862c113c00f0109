// The audit's page. The server holds the state, and answers each action with the new one.

import { createElement, requestJson, showNotification } from "/web/dom.js";
import { StrokeInput } from "/web/strokes.js";
import { FrameView } from "./frame-view.js";
import { ResultsPanel } from "./results.js";

/** In CSS pixels. Shift divides it by 4. */
const CURSOR_STEP = 24;
const ARROW_DIRECTIONS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };
const INSTRUCTION = "Correct every grit that touches the frame. Some frames hold a planted error.";
const MISSED_OMISSION =
  "You missed a planted error: the yellow outline had been left out. It is back. Check the frame again.";
const MISSED_FALSE_OUTLINE =
  "You missed a planted error: the yellow outline was false. It is gone. Check the frame again.";

const getElement = (id) => document.getElementById(id);
const view = new FrameView(getElement("viewer"));
const resultsPanel = new ResultsPanel(getElement("results"));
let state = null;
let actionQueue = Promise.resolve();
let pendingCount = 0;

function showState(newState) {
  const previous = state;
  state = newState;
  const { frame, reviewedCount, targetCount, plantedCount, caughtCount } = state;
  view.showFrame(frame);
  const total = frame && frame.index < targetCount ? ` of ${targetCount}` : "";
  getElement("title").textContent = frame ? `Frame ${frame.index + 1}${total}` : "All frames are reviewed";
  getElement("location").textContent = frame?.image.name ?? "";
  getElement("progress").value = reviewedCount / targetCount;
  const missedText = frame?.missedError && (frame.missedError.isOmission ? MISSED_OMISSION : MISSED_FALSE_OUTLINE);
  getElement("instruction").textContent = missedText || INSTRUCTION;
  getElement("instruction").classList.toggle("missed", Boolean(missedText));
  getElement("planted").textContent = plantedCount ? `Planted errors caught: ${caughtCount} of ${plantedCount}` : "";
  getElement("accept").disabled = !frame;
  getElement("clear").disabled = !frame;
  getElement("undo").disabled = !frame?.canUndo;
  getElement("previous").disabled = frame?.index === 0;
  if (document.activeElement !== getElement("reviewer")) getElement("reviewer").value = state.reviewer;
  getElement("classes").replaceChildren(
    ...state.classes.slice(0, 9).map(({ name, color }, index) => {
      const entry = createElement("span", {}, createElement("kbd", {}, `${index + 1}`), ` ${name}`);
      entry.style.color = color;
      return entry;
    }),
  );
  if (state.token !== previous?.token) updateResults().catch(showError);
}

async function updateResults() {
  const results = await requestJson("results");
  if (results.reviewedCount !== state.reviewedCount) return;
  resultsPanel.showResults(results);
  getElement("advice").textContent = results.advice;
  getElement("advice").classList.toggle("complete", results.isComplete);
  getElement("finish").classList.toggle("primary", results.isComplete);
  getElement("accept").classList.toggle("primary", !results.isComplete);
}

function showError(error) {
  showNotification(error.message);
}

function addPendingCount(change) {
  pendingCount += change;
  getElement("viewer").ariaBusy = pendingCount > 0;
}

/** Send an action for the frame on screen, after the earlier ones. Resolves to whether it succeeded. */
function sendAction(action) {
  const body = { ...action, token: state?.token };
  addPendingCount(1);
  actionQueue = actionQueue.then(async () => {
    try {
      showState(await requestJson("action", body));
      return true;
    } catch (error) {
      showError(error);
      await requestJson("state").then(showState, () => {});
      return false;
    } finally {
      addPendingCount(-1);
    }
  });
  return actionQueue;
}

async function finishAudit() {
  if (!(await sendAction({ type: "finish" }))) return;
  if (state.doneUrl) location.assign(state.doneUrl);
  else
    showNotification("The audit is saved. Press Ctrl-C in the terminal, which then prints the command that measures.");
}

function sendCursorAction(action) {
  if (view.cursor) sendAction({ ...action, point: view.cursor });
}

const COMMANDS = {
  accept: () => sendAction({ type: "accept" }),
  previous: () => sendAction({ type: "previous" }),
  undo: () => sendAction({ type: "undo" }),
  clear: () => sendAction({ type: "clear" }),
  finish: finishAudit,
};
const COMMAND_KEYS = { enter: "accept", backspace: "previous", z: "undo", c: "clear", f: "finish" };

/** Return the function that a key press calls, or null if the page does not use the key. */
function findKeyHandler(event) {
  const key = event.key.toLowerCase();
  if (event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return null;
  // A key that is held down must not accept frames unseen.
  const ignoreRepeat = (handler) => (event.repeat ? () => {} : handler);
  if (key in COMMAND_KEYS) return ignoreRepeat(() => getElement(COMMAND_KEYS[key]).click());
  if (!state?.frame) return null;
  if (key in ARROW_DIRECTIONS) {
    const step = event.shiftKey ? CURSOR_STEP / 4 : CURSOR_STEP;
    return () => view.moveCursor(...ARROW_DIRECTIONS[key].map((direction) => direction * step));
  }
  if (key === "h") return () => view.setOutlinesVisible(false);
  if (key === "n") return () => view.selectNextOutline(event.shiftKey ? -1 : 1);
  if (key === " ") return ignoreRepeat(() => sendCursorAction({ type: "click" }));
  const selectedClass = state.classes[Number.parseInt(key, 10) - 1];
  return selectedClass ? () => sendCursorAction({ type: "class", name: selectedClass.name }) : null;
}

window.addEventListener("keydown", (event) => {
  if (event.target === getElement("reviewer")) {
    if (event.key === "Enter") event.target.blur();
    return;
  }
  if (event.target.matches("button:focus-visible") && ["Enter", " "].includes(event.key) && !event.repeat) return;
  const handler = findKeyHandler(event);
  if (!handler) return;
  event.preventDefault();
  handler();
});
window.addEventListener("keyup", (event) => event.key.toLowerCase() === "h" && view.setOutlinesVisible(true));
window.addEventListener("blur", () => view.setOutlinesVisible(true));
for (const [id, command] of Object.entries(COMMANDS)) {
  getElement(id).onclick = (event) => {
    event.currentTarget.blur();
    command();
  };
}
getElement("reviewer").onchange = (event) => {
  if (event.target.value.trim()) sendAction({ type: "reviewer", name: event.target.value });
};
new StrokeInput(view.viewer, ({ points, isClick }) => {
  sendAction(isClick ? { type: "click", point: points[0] } : { type: "stroke", points });
});

window.auditView = view;
requestJson("state").then(showState, (error) => showNotification(error.message, { isError: true }));

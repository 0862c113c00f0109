// Small parts that the panels and dialogs share.

import { createElement, createIcon } from "/web/dom.js";

const STATE_ICONS = { ok: "circle-check", busy: "loader-circle", warning: "triangle-alert", error: "circle-alert" };
const renderedKeys = new WeakMap();

export const getElement = (id) => document.getElementById(id);

/** Replace an element's children if `key` has changed, so that an update does not take a button from under a click. */
export function renderOnChange(element, key, createChildren) {
  const serializedKey = JSON.stringify(key);
  if (renderedKeys.get(element) === serializedKey) return;
  renderedKeys.set(element, serializedKey);
  element.replaceChildren(...createChildren());
}

/** Show a text with the icon of its state: "ok", "busy", "warning", "error" or "plain". */
export function showState(id, state = "plain", text = "") {
  const element = getElement(id);
  element.dataset.state = state;
  const createIcons = () => (STATE_ICONS[state] ? [createIcon(STATE_ICONS[state])] : []);
  renderOnChange(element, [state, text], () => (text ? [...createIcons(), createElement("span", {}, text)] : []));
}

/** Return a button with a title, and with an icon and a key if it has them. */
export function createButton({ title, icon, key, onclick, className = "" }) {
  const button = createElement("button", { type: "button", onclick, className, ariaLabel: title }, title);
  if (icon) button.prepend(createIcon(icon));
  if (key) button.append(createElement("kbd", {}, key));
  return button;
}

/** Show the buttons among `actions`, which may hold false values. */
export function showButtons(id, actions) {
  const presentActions = actions.filter(Boolean);
  renderOnChange(getElement(id), presentActions, () => presentActions.map(createButton));
}

export const formatNumber = (value) => `${Number(value.toPrecision(4))}`;

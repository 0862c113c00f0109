// Elements, notifications and requests. Strings always become text nodes, so users' text is never parsed as HTML.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const NOTIFICATION_MILLISECONDS = 6000;

/** Return an element. `properties` are assigned to it, and `children` are nodes or strings. */
export function createElement(tagName, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

/** Return an icon of vendor/icons.svg. */
export function createIcon(name) {
  const icon = document.createElementNS(SVG_NAMESPACE, "svg");
  icon.setAttribute("class", `icon icon-${name}`);
  icon.setAttribute("aria-hidden", "true");
  icon
    .appendChild(document.createElementNS(SVG_NAMESPACE, "use"))
    .setAttribute("href", `/web/vendor/icons.svg#${name}`);
  return icon;
}

/** Return a button with an icon, and a tooltip with its title and key. */
export function createIconButton({ icon, title, key, onclick }) {
  const tooltip = createElement("span", { className: "tooltip", ariaHidden: "true" }, title);
  if (key) tooltip.append(createElement("kbd", {}, key));
  const properties = { type: "button", className: "icon-button", ariaLabel: title, onclick };
  return createElement("button", properties, createIcon(icon), tooltip);
}

/** Show a message. An error stays until it is dismissed. `action` is an optional `{title, onclick}`. */
export function showNotification(message, { isError = false, action = null } = {}) {
  const container =
    document.querySelector(".notifications") ??
    document.body.appendChild(createElement("div", { className: "notifications" }));
  for (const previous of [...container.children]) {
    if (!previous.matches(".error") || (!action && previous.firstChild.textContent === message)) previous.remove();
  }
  const properties = { className: isError ? "notification error" : "notification", role: isError ? "alert" : "status" };
  const notification = createElement("div", properties, createElement("span", {}, message));
  if (action) notification.append(createElement("button", { onclick: action.onclick }, action.title));
  notification.append(createIconButton({ icon: "x", title: "Dismiss" }));
  notification.onclick = (event) => event.target.closest("button") && notification.remove();
  container.append(notification);
  if (!isError) setTimeout(() => notification.remove(), NOTIFICATION_MILLISECONDS);
}

/** Return the JSON response to a GET, or to a POST of `body`. Throws the server's message if the request fails. */
export async function requestJson(url, body = undefined) {
  const options = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(url, options).catch(() => {
    throw new Error("The program is not running. Start it again.");
  });
  const content = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(content.error ?? `The request failed with status ${response.status}.`);
  return content;
}

// The commands that the server has not acknowledged, and this tab's undo history.
//
// A pending command is in localStorage, from which any tab sends it again after a reload or a restart of the server.
// The server executes each id once. The history is in sessionStorage, which belongs to one tab.

import { showNotification } from "/web/dom.js";

const MAX_HISTORY_LENGTH = 500;

export class CommandQueue extends EventTarget {
  /** By id, in the order of submission. */
  pending = new Map();
  history = { undo: [], redo: [] };
  #connection;
  #keyPrefix = null;
  #lastTimestamp = 0;

  constructor(connection) {
    super();
    this.#connection = connection;
    window.addEventListener("beforeunload", (event) => {
      if (this.pending.size && !connection.isOpen) event.preventDefault();
    });
  }

  /** Load the project's stored state, and send every pending command. Call it whenever the connection opens. */
  resume(projectId) {
    this.#keyPrefix = `dgwseg/${projectId}/`;
    this.history = JSON.parse(sessionStorage.getItem(this.#keyPrefix)) ?? this.history;
    const storedCommands = Object.keys(localStorage)
      .filter((key) => key.startsWith(this.#keyPrefix))
      .map((key) => JSON.parse(localStorage.getItem(key)))
      .filter(Boolean);
    const commands = [...this.pending.values(), ...storedCommands].sort((a, b) => a.timestamp - b.timestamp);
    this.pending = new Map(commands.map((command) => [command.id, command]));
    for (const command of this.pending.values()) this.#connection.send({ type: "command", command });
    this.#commit();
  }

  /** Queue an edit, and return its id. */
  submit(content) {
    this.history.redo = [];
    return this.#enqueue(content, "undo");
  }

  /** Take back the last step of the stack "undo" or "redo", and return the name of its image. */
  revert(stackName) {
    const step = this.history[stackName].pop();
    if (!step) return null;
    this.#enqueue({ type: "revert", image: step.image, commandId: step.id }, stackName === "undo" ? "redo" : "undo");
    return step.image;
  }

  /** Return the pending edits of an image that no pending undo takes back. */
  getEffectiveCommands(imageName) {
    const revertedIds = new Set();
    return [...this.pending.values()]
      .reverse()
      .filter((command) => {
        if (revertedIds.has(command.id)) return false;
        if (command.type === "revert") revertedIds.add(command.commandId);
        return command.type !== "revert" && command.image === imageName;
      })
      .reverse();
  }

  acknowledge(results) {
    for (const { id, status, message } of results) {
      const command = this.pending.get(id);
      if (!command) continue;
      this.pending.delete(id);
      localStorage.removeItem(this.#keyPrefix + id);
      if (status === "saved") continue;
      for (const stackName of ["undo", "redo"]) {
        this.history[stackName] = this.history[stackName].filter((step) => step.id !== id);
      }
      if (status === "refused") showNotification(message);
      if (status === "failed") {
        const action = { title: "Try again", onclick: () => this.submit(command) };
        showNotification(`An edit was not saved. ${message}`, { isError: true, action });
      }
    }
    this.#commit();
  }

  #enqueue(content, stackName) {
    this.#lastTimestamp = Math.max(Date.now(), this.#lastTimestamp + 1);
    const command = { ...content, id: crypto.randomUUID(), timestamp: this.#lastTimestamp };
    this.pending.set(command.id, command);
    this.history[stackName] = [...this.history[stackName], { id: command.id, image: command.image }].slice(
      -MAX_HISTORY_LENGTH,
    );
    this.#connection.send({ type: "command", command });
    try {
      localStorage.setItem(this.#keyPrefix + command.id, JSON.stringify(command));
    } catch {
      // It exceeds the quota. It is still in memory, and in the server's journal once it has arrived.
    }
    this.#commit();
    return command.id;
  }

  #commit() {
    sessionStorage.setItem(this.#keyPrefix, JSON.stringify(this.history));
    this.dispatchEvent(new Event("change"));
  }
}

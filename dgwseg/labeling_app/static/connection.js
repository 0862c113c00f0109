// The tab's WebSocket, which reconnects until the program runs again.

const RECONNECT_MILLISECONDS = 1000;

export class Connection {
  isOpen = false;
  #socket = null;
  #projectId = null;

  /** `handlers` has `onOpen(greeting)`, `onMessage(message)` and `onClose()`. */
  constructor(handlers) {
    this.handlers = handlers;
  }

  connect() {
    this.#socket = new WebSocket(`ws://${location.host}/socket`);
    this.#socket.onmessage = (event) => {
      const message = JSON.parse(event.data);
      if (!message.projectId) return this.handlers.onMessage(message);
      // Another project is now served on this port. The unsaved commands stay in storage for their own.
      if (message.projectId !== (this.#projectId ?? message.projectId)) return location.reload();
      this.#projectId = message.projectId;
      this.isOpen = true;
      this.handlers.onOpen(message);
    };
    this.#socket.onclose = () => {
      this.isOpen = false;
      this.handlers.onClose();
      setTimeout(() => this.connect(), RECONNECT_MILLISECONDS);
    };
  }

  /** Send a message if the connection is open, and return whether it is. */
  send(message) {
    if (this.isOpen) this.#socket.send(JSON.stringify(message));
    return this.isOpen;
  }
}

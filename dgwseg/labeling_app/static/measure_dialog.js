// The dialog that takes the order's details, starts the audit, measures, and links to the certificate.

import { createElement, requestJson } from "/web/dom.js";
import { createButton, getElement, showState } from "./widgets.js";

export class MeasureDialog {
  #editor;
  #dialog = getElement("measure-dialog");
  #form = this.#dialog.querySelector("form");
  #errorElement = this.#form.querySelector(".error");
  #isBusy = false;
  /** Whether the user came to audit, which decides what Enter does. */
  #prefersAudit = false;

  constructor(editor) {
    this.#editor = editor;
    editor.addEventListener("change", () => this.#dialog.open && this.#render());
    getElement("start-audit").onclick = () => this.#run("audit");
    getElement("start-new-audit").onclick = () => this.#run("audit", { isNew: true });
    getElement("learn-from-audit").onclick = () => this.#run("learn-from-audit");
    getElement("start-measurement").onclick = () => this.measure();
    this.#form.oninput = () => this.#render();
    this.#form.onchange = () =>
      requestJson("api/form", { form: this.#readFields() }).catch((error) => this.#fail(error));
    this.#form.onkeydown = (event) => {
      if (event.key !== "Enter" || !event.target.matches("input")) return;
      event.preventDefault();
      getElement("measure-actions").querySelector(".primary")?.click();
    };
  }

  open({ prefersAudit }) {
    this.#prefersAudit = prefersAudit;
    for (const [name, value] of Object.entries(this.#editor.state.form)) {
      if (this.#form.elements[name]) this.#form.elements[name].value = value;
    }
    this.#errorElement.textContent = "";
    getElement("questions").replaceChildren();
    this.#render();
    this.#dialog.showModal();
  }

  measure() {
    return this.#run("measure");
  }

  #readFields() {
    return Object.fromEntries(new FormData(this.#form));
  }

  #fail(error) {
    this.#errorElement.textContent = error.message;
  }

  async #run(action, options = {}) {
    if (this.#isBusy) return;
    this.#isBusy = true;
    this.#errorElement.textContent = "";
    getElement("questions").replaceChildren();
    this.#render();
    try {
      const { questions = [] } = await requestJson(`api/${action}`, { form: this.#readFields(), ...options });
      getElement("questions").append(...questions.map((question) => this.#createQuestion(question)));
      if (action === "audit" && !questions.length) location.assign("/audit/");
      if (action === "learn-from-audit") this.#dialog.close();
    } catch (error) {
      this.#fail(error);
    }
    this.#isBusy = false;
    this.#render();
  }

  #createQuestion({ image, text }) {
    const onclick = () => {
      this.#dialog.close();
      this.#editor.openImage(image);
    };
    return createElement("li", {}, createButton({ title: image, onclick, className: "link" }), `: ${text}`);
  }

  #render() {
    const { form, certification } = this.#editor.state;
    const { activity, report, audit } = certification ?? {};
    const fields = this.#readFields();
    const isBusy = this.#isBusy || Boolean(activity);
    const isEdited = Object.entries(fields).some(([name, value]) => value !== (form[name] ?? value));
    const isCurrent = report === "current" && !isEdited;
    getElement("diameter-field").hidden = fields.geometry !== "cylinder";

    showState("audit-state", audit?.isUsable ? "ok" : "warning", audit?.text);
    if (isBusy) showState("report-state", "busy", activity ?? "Working…");
    else if (isCurrent) showState("report-state", "ok", "The certificate is up to date.");
    else showState("report-state", "warning", report ? "The last certificate is out of date. Measure again." : "");
    getElement("report-links").hidden = isBusy || !isCurrent;

    const isAuditNext = this.#prefersAudit || !audit?.isUsable;
    const buttons = {
      "start-audit": { title: audit?.canContinue ? "Continue the audit" : "Start the audit", isPrimary: isAuditNext },
      "start-measurement": { title: audit?.isUsable ? "Measure" : "Measure without an audit", isPrimary: !isAuditNext },
      "start-new-audit": { title: "New audit" },
    };
    for (const [id, { title, isPrimary }] of Object.entries(buttons)) {
      const className = isPrimary && (isAuditNext || !isCurrent) ? "primary" : "";
      Object.assign(getElement(id), { className, disabled: isBusy });
      if (getElement(id).textContent !== title) getElement(id).textContent = title;
    }
    getElement("learn-from-audit").hidden = !audit?.canContinue || audit.hasNewerModel || isBusy;
    getElement("start-new-audit").hidden = !audit?.hasNewerModel;
  }
}

// Actions: what the user asks for. Each is kept until the server answers it, and is sent again
// under the same id after a lost link or a reload. So it runs once, and its draft stays until then.

import { draftFields, draftOf, keyOf, removeSent } from "./drafts.js";
import { byId, isTextField } from "./parts.js";

/**
 * @typedef {object} Action
 * @property {string} id
 * @property {string} pane
 * @property {string} url
 * @property {string} name
 * @property {string[][]} fields
 * @property {string} server The server that it first went to, or empty if it has not gone yet.
 * @property {number} at
 * @property {Record<string, import("./drafts.js").Draft>} drafts What to clear once it has worked.
 */

const STORED = "craze.actions";
const LATE_MS = 120_000;
const TOAST_MS = 4_000;
let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  // A modal dialog hides all that is outside it.
  const shown = byId("toast") ?? Object.assign(document.createElement("p"), { id: "toast" });
  (document.querySelector("dialog[open]") ?? document.body).append(shown);
  shown.role = "status";
  shown.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => shown.replaceChildren(), TOAST_MS + 40 * text.length);
}

/** Show a refusal in its form, or else as a toast. @param {Element | undefined} source @param {string} text */
export function showError(source, text) {
  const place = source?.isConnected && source.querySelector("[data-error]");
  const sentence = text.charAt(0).toUpperCase() + text.slice(1);
  if (place) place.textContent = sentence;
  else if (text) toast(sentence);
}

export class Actions {
  /** @type {Action[]} */
  #waiting = JSON.parse(sessionStorage.getItem(STORED) ?? "[]");
  /** @type {Map<string, HTMLElement>} */
  #sources = new Map();
  #link;
  #go;

  /** @param {import("./link.js").Link} link @param {(url: string) => void} go */
  constructor(link, go) {
    this.#link = link;
    this.#go = go;
    setInterval(() => this.#giveUpLateOnes(), 5_000);
  }

  /** Send the action of a form or a lone button.
   * @param {HTMLElement} source @param {HTMLElement | null} button */
  async begin(source, button) {
    const isLive = "live" in source.dataset && !button;
    if (source.ariaBusy) return;
    const action = this.#actionOf(source, button); // It is what the user saw before being asked.
    if (button?.dataset.confirm && !(await confirmed(button))) return;
    showError(source, "");
    if (isLive) this.#waiting = this.#waiting.filter((old) => old.name !== action.name);
    else this.#sources.set(action.id, source);
    this.#waiting.push(action);
    this.#send(action);
    this.markBusy();
  }

  sendAgain() {
    this.#giveUpLateOnes();
    for (const action of this.#waiting) this.#send(action);
  }

  /** @param {Omit<import("./link.js").Acted, "type">} answer */
  finish(answer) {
    const action = this.#waiting.find((each) => each.id === answer.id);
    if (!action) return;
    const source = this.#sourceOf(action);
    this.#waiting = this.#waiting.filter((each) => each !== action);
    this.#sources.delete(action.id);
    this.#store();
    source?.removeAttribute("aria-busy");
    if (answer.error) return showError(source, answer.error);
    if (source instanceof HTMLFormElement && "clear" in source.dataset) {
      for (const field of [...source.elements].filter(isTextField)) {
        if (!keyOf(field) && field.type.startsWith("text")) field.value = "";
      }
    }
    for (const [key, sent] of Object.entries(action.drafts)) removeSent(key, sent);
    if (answer.go && action.url.split("?")[0] === location.pathname) this.#go(answer.go);
    if (answer.toast) toast(answer.toast);
  }

  markBusy() {
    for (const action of this.#waiting) this.#sourceOf(action)?.setAttribute("aria-busy", "true");
  }

  /** After a reload, the form is the one that shows the action's draft. @param {Action} action */
  #sourceOf(action) {
    const form = draftFields(document).find((field) => keyOf(field) in action.drafts)?.form;
    return form ?? this.#sources.get(action.id);
  }

  /** @param {HTMLElement} source @param {HTMLElement | null} button @returns {Action} */
  #actionOf(source, button) {
    const form = source instanceof HTMLFormElement ? source : undefined;
    const fields = [...new FormData(form)].map(([name, value]) => [name, String(value)]);
    if (button instanceof HTMLButtonElement && button.name) fields.push([button.name, button.value]);
    const keys = draftFields(source).map(keyOf);
    fields.push(...keys.flatMap((key) => draftOf(key).photos).map((photo) => ["photo", photo]));
    const cleared = "clear" in source.dataset && (button || !("live" in source.dataset)) ? keys : [];
    return {
      id: crypto.getRandomValues(new Uint32Array(4)).join("-"),
      pane: source.closest(".pane")?.id ?? "",
      url: location.pathname + location.search,
      name: source.dataset.act ?? "",
      fields,
      server: "",
      at: Date.now(),
      drafts: Object.fromEntries(cleared.map((key) => [key, { ...draftOf(key) }])),
    };
  }

  /** @param {Action} action */
  #send(action) {
    const canSend = this.#link.server && !document.hidden;
    if (canSend) action.server ||= this.#link.server;
    this.#store();
    const { at, drafts, ...message } = action;
    if (canSend) this.#link.send({ type: "act", ...message, late: Date.now() - at > LATE_MS });
  }

  #giveUpLateOnes() {
    for (const { id, server, at } of this.#waiting) {
      if (!server && Date.now() - at > LATE_MS) {
        this.finish({ id, error: "This was not sent, because craze could not be reached." });
      }
    }
  }

  #store() {
    sessionStorage.removeItem(STORED);
    try {
      sessionStorage.setItem(STORED, JSON.stringify(this.#waiting));
    } catch {
      // Photos can fill the storage. A reload then leaves the draft, and sends nothing.
    }
  }
}

/** Ask a button's `data-confirm` question. @param {HTMLElement} button @returns {Promise<boolean>} */
function confirmed(button) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("confirm"));
  byId("confirm-question").textContent = button.dataset.confirm ?? "";
  byId("confirm-yes").textContent = button.textContent;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

// The page: it tells the server which address it shows, applies the HTML that comes back, and
// turns taps and keys into actions. craze/web/screen.py lists the attributes that it acts on.

import { Actions, showError } from "./actions.js";
import { addPhotos, forgetDrafts, noteTyping, restoreDrafts } from "./drafts.js";
import { Link } from "./link.js";
import { applyPatch, byId, clearPane, digests, isTextField } from "./parts.js";
import { goToEnd, holdStill, keepingPlace, notePosition } from "./scrolling.js";

const TYPING_MS = 150;
const UNTOUCHABLE_MS = 400;
const hasKeyboard = matchMedia("(pointer: fine)");
/** @type {import("./link.js").Memory} */
let memory = {};
let visit = 0;
let screenKey = "";
/** The selector of the ask or the search hit that the address names, and whether it was shown. */
let sought = { selector: "", isFound: false };
let title = "";
let typingTimer = 0;
/** @type {Element | null} */
let focusedField = null;

const link = new Link({
  connected() {
    showPairing(false);
    byId("offline").textContent = "";
    resume();
  },
  lost() {
    byId("offline").textContent = navigator.onLine ? "Reconnecting to craze…" : "You are offline";
  },
  refused(reason) {
    memory = {};
    title = "";
    for (const pane of ["side", "main"]) clearPane(pane);
    forgetDrafts();
    showPairing(true, reason);
    settle();
  },
  received(message) {
    if (message.type === "acted") return actions.finish(message);
    if (message.visit !== visit) return;
    memory = { ...memory, ...message.memory };
    title = message.title || title;
    keepingPlace(() => {
      applyPatch(message);
      restoreDrafts();
    });
    // The cards below an answered one move up, and a second tap must not answer one unread.
    if (message.gone?.some((name) => name.startsWith("main/ask/"))) {
      for (const card of document.querySelectorAll(".ask")) {
        card.animate({ pointerEvents: ["none", "none"] }, UNTOUCHABLE_MS);
      }
    }
    settle();
  },
});
const actions = new Actions(link, (url) => go(url, { replace: true }));

function tellServer() {
  const url = location.pathname + location.search;
  visit += 1;
  link.send({ type: "show", visit, url, visible: !document.hidden, have: digests(), memory });
}

function resume() {
  tellServer();
  actions.sendAgain();
}

/** @param {boolean} isShown */
function showPairing(isShown, reason = "") {
  byId("app").hidden = isShown;
  byId("pairing").hidden = !isShown;
  byId("pairing-error").textContent = reason;
}

/** @param {string} name */
function query(name) {
  return new URLSearchParams(location.search).get(name) ?? "";
}

/** The present address with a query parameter set, or removed. @param {string} name @param {string} value */
function withQuery(name, value) {
  const url = new URL(location.href);
  if (value) url.searchParams.set(name, value);
  else url.searchParams.delete(name);
  return url.href;
}

/** What tells one screen from another. @param {{pathname: string, search: string}} address */
function keyOfScreen({ pathname, search }) {
  return `${pathname}?${new URLSearchParams(search).get("machine") ?? ""}`;
}

/** @param {string} url */
function go(url, { replace = false } = {}) {
  if (replace || new URL(url, location.href).href === location.href) {
    history.replaceState(history.state, "", url);
  } else {
    history.pushState({ canGoBack: true }, "", url);
  }
  arrive();
}

/** Go back, or to `url` if this is where the user came in. @param {string} url */
function goBack(url) {
  if (history.state?.canGoBack) history.back();
  else go(url, { replace: true });
}

function arrive() {
  if (screenKey !== keyOfScreen(location)) {
    screenKey = keyOfScreen(location);
    delete memory.main;
    title = sought.selector = "";
    keepingPlace(() => clearPane("main"));
  }
  document.body.dataset.screen = location.pathname.split("/")[1] || "list";
  const name = query("ask") ? "ask" : "at";
  const selector = `[data-${name}="${CSS.escape(query(name))}"]`;
  if (selector !== sought.selector) sought = { selector, isFound: false };
  tellServer();
  settle();
}

/** Bring in line all that follows from the address: sheets, the current link and the title. */
function settle() {
  for (const sheet of document.querySelectorAll("dialog")) {
    const isWanted = sheet.dataset.sheet === query("sheet");
    if (sheet.dataset.sheet && sheet.open !== isWanted) sheet[isWanted ? "showModal" : "close"]();
  }
  // A link may have a session's short id, which is the end of the whole one.
  const ending = screenKey.replace("/review?", "?").replace(/^\/s\//, "");
  for (const anchor of byId("side").querySelectorAll("a")) {
    anchor.ariaCurrent = keyOfScreen(anchor).endsWith(ending) ? "page" : null;
  }
  const found = !sought.isFound && document.querySelector(sought.selector);
  if (found) {
    sought.isFound = true;
    found.scrollIntoView({ block: "start" });
    notePosition();
  }
  const field = document.querySelector("[data-focus]");
  if (field !== focusedField && field instanceof HTMLElement) {
    field.closest("form")?.scrollIntoView({ block: "nearest" });
    if (hasKeyboard.matches) field.focus(); // On a phone, the keyboard would hide too much.
  }
  focusedField = field;
  const waiting = Number(document.querySelector("[data-waiting]")?.getAttribute("data-waiting"));
  document.title = `${waiting ? `(${waiting}) ` : ""}${title ? `${title} · ` : ""}craze`;
  actions.markBusy();
}

function closeSheet() {
  if (query("sheet")) goBack(withQuery("sheet", ""));
}

/** @param {HTMLFormElement} form @param {File[]} files */
function attach(form, files) {
  showError(form, "");
  addPhotos(form, files).catch((error) => showError(form, error.message));
}

/** Open the session after or before the present one in the list. @param {number} step */
function openNeighbour(step) {
  const rows = [...byId("side").querySelectorAll("a.row")];
  const row = rows[rows.findIndex((each) => each.ariaCurrent) + step];
  if (row instanceof HTMLAnchorElement) {
    row.focus();
    go(row.href);
  }
}

/** @type {Record<string, () => void>} */
const KEYS = {
  "/": () => byId("search")?.focus(),
  m: () => byId("message")?.focus(),
  i: () => go("/inbox"),
  n: () => go("/new"),
  j: () => openNeighbour(1),
  k: () => openNeighbour(-1),
};

document.addEventListener("click", (event) => {
  if (!(event.target instanceof Element)) return;
  if (event.target.matches("dialog[data-sheet]")) return closeSheet(); // Its backdrop.
  const target = event.target.closest("a[href], button");
  if (target instanceof HTMLAnchorElement) {
    if (target.target || event.metaKey || event.ctrlKey || event.shiftKey) return;
    event.preventDefault();
    if ("back" in target.dataset) goBack(target.href);
    else go(target.href, { replace: Boolean(query("sheet")) });
  } else if (target instanceof HTMLButtonElement) {
    const data = target.dataset;
    if (data.act) {
      event.preventDefault();
      if (target.ariaExpanded) holdStill();
      actions.begin(target, target);
    }
    if (data.open) go(withQuery("sheet", data.open));
    if ("close" in data) closeSheet();
    if ("toEnd" in data) goToEnd();
    if ("reload" in data) location.reload();
  }
});

// A tap on one of the composer's buttons must not put the phone's keyboard away.
document.addEventListener("mousedown", (event) => {
  const isTool = event.target instanceof Element && event.target.closest(".composer button");
  if (isTool && isTextField(document.activeElement)) event.preventDefault();
});

document.addEventListener("submit", (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.closest("#confirm")) return;
  event.preventDefault();
  if (form.closest("#pairing")) return link.connect(String(new FormData(form).get("code")).trim());
  if (form.id === "composer") goToEnd();
  actions.begin(form, event.submitter);
});

document.addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLElement)) return;
  const form = target.closest("form");
  if (form && target instanceof HTMLInputElement && target.files) {
    attach(form, [...target.files]);
    target.value = "";
  } else if (isTextField(target)) {
    noteTyping(target);
    showError(form ?? undefined, "");
  }
  if (form && "live" in form.dataset) {
    clearTimeout(typingTimer);
    typingTimer = setTimeout(() => actions.begin(form, null), TYPING_MS);
  }
});

document.addEventListener("paste", ({ target, clipboardData }) => {
  const form = isTextField(target) && target.form;
  if (form && form.querySelector("[type=file]") && clipboardData?.files.length) {
    attach(form, [...clipboardData.files]);
  }
});

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  const isChord = event.ctrlKey || event.metaKey;
  if (event.isComposing || event.altKey) return;
  if (key === "Enter" && target instanceof HTMLTextAreaElement) {
    const isPlainSend = target.id === "message" && hasKeyboard.matches && !event.shiftKey;
    if (!(isChord || isPlainSend)) return;
    event.preventDefault();
    const button = target.form?.querySelector("button.send, button.primary");
    target.form?.requestSubmit(button instanceof HTMLElement ? button : null);
  } else if (document.querySelector("dialog[open]")) {
    if (key !== "Escape" || document.querySelector("#confirm[open]")) return;
    event.preventDefault();
    closeSheet();
  } else if (isTextField(target) || target instanceof HTMLSelectElement) {
    if (key === "Escape") target.blur();
  } else if (!isChord && Object.hasOwn(KEYS, key)) {
    event.preventDefault();
    KEYS[key]();
  }
});

// Android's back gesture closes a dialog by itself, and the address must follow.
document.addEventListener(
  "cancel",
  ({ target }) => target instanceof HTMLDialogElement && target.dataset.sheet && closeSheet(),
  true,
);

document.addEventListener("visibilitychange", resume);
addEventListener("visibilitychange", () => document.hidden || link.wake());
addEventListener("online", () => link.wake());
addEventListener("popstate", () => location.hash || arrive());
addEventListener("hashchange", start);

// Safari lays the keyboard over the page, where other browsers make the page shorter.
visualViewport?.addEventListener("resize", () => {
  if (visualViewport?.scale !== 1) return;
  document.documentElement.style.setProperty("--height", `${visualViewport.height}px`);
  scrollTo(0, 0);
});

function start() {
  const code = new URLSearchParams(location.hash.slice(1)).get("pair") ?? "";
  history.replaceState(history.state, "", location.pathname + location.search);
  arrive();
  link.connect(code);
}

start();

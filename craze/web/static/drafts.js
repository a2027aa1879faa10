// Drafts: the text of each `data-draft` field, and the photos beside it, kept on this device.

import { isTextField } from "./parts.js";

/** @typedef {{text: string, photos: string[]}} Draft */

const PREFIX = "craze.draft.";
const PHOTO_SIDE = 2000;
const MOST_PHOTOS = 8;
/** @type {Map<string, Draft>} */
const drafts = new Map();
/** The key whose draft each field shows. @type {WeakMap<Element, string>} */
const shownKeys = new WeakMap();

/** @param {string} key @returns {Draft} */
export function draftOf(key) {
  const draft = drafts.get(key) ?? {
    text: localStorage.getItem(`${PREFIX}text.${key}`) ?? "",
    photos: JSON.parse(localStorage.getItem(`${PREFIX}photos.${key}`) ?? "[]"),
  };
  drafts.set(key, draft);
  return draft;
}

/** @param {ParentNode} within */
export function draftFields(within) {
  return [...within.querySelectorAll("[data-draft]")].filter(isTextField);
}

/** @param {HTMLElement} field */
export function keyOf(field) {
  return field.dataset.draft ?? "";
}

/** Give each field that has just appeared its draft. */
export function restoreDrafts() {
  for (const field of draftFields(document)) {
    if (shownKeys.get(field) !== keyOf(field)) show(field);
  }
}

/** @param {HTMLInputElement | HTMLTextAreaElement} field */
export function noteTyping(field) {
  if (keyOf(field)) {
    draftOf(keyOf(field)).text = field.value;
    store(`text.${keyOf(field)}`, field.value);
  }
  fit(field);
}

/** Take what was sent out of a draft. What was typed since stays. @param {string} key @param {Draft} sent */
export function removeSent(key, sent) {
  const { text, photos } = draftOf(key);
  replace(key, {
    text: text.startsWith(sent.text) ? text.slice(sent.text.length).trimStart() : text,
    photos: photos.filter((photo) => !sent.photos.includes(photo)),
  });
}

/** Add pictures to a form's draft, or throw an `Error` that says why not.
 * @param {HTMLFormElement} form @param {File[]} files */
export async function addPhotos(form, files) {
  const key = keyOf(draftFields(form)[0]);
  for (const file of files) {
    if (draftOf(key).photos.length >= MOST_PHOTOS) {
      throw new Error(`A message takes at most ${MOST_PHOTOS} photos.`);
    }
    const photo = await scaled(file);
    replace(key, { ...draftOf(key), photos: [...draftOf(key).photos, photo] });
  }
}

/** A device that is no longer paired keeps nothing that was written for its sessions. */
export function forgetDrafts() {
  drafts.clear();
  for (const key of Object.keys(localStorage)) {
    if (key.startsWith(PREFIX)) localStorage.removeItem(key);
  }
}

/** A camera's picture is many times the size that a model takes. @param {File} file */
async function scaled(file) {
  const image = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not an image that can be read.`);
  });
  const scale = Math.min(1, PHOTO_SIDE / Math.max(image.width, image.height));
  const canvas = document.createElement("canvas");
  canvas.width = Math.ceil(image.width * scale);
  canvas.height = Math.ceil(image.height * scale);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/jpeg", 0.85);
}

/** @param {string} key @param {Draft} draft */
function replace(key, draft) {
  drafts.set(key, draft);
  store(`text.${key}`, draft.text);
  store(`photos.${key}`, draft.photos.length ? JSON.stringify(draft.photos) : "");
  for (const field of draftFields(document)) if (keyOf(field) === key) show(field);
}

/** @param {string} name @param {string} value */
function store(name, value) {
  localStorage.removeItem(PREFIX + name);
  try {
    if (value) localStorage.setItem(PREFIX + name, value);
  } catch {
    // Storage is full. The draft still lasts as long as the page does.
  }
}

/** @param {HTMLInputElement | HTMLTextAreaElement} field */
function show(field) {
  const key = keyOf(field);
  const { text, photos } = draftOf(key);
  const wanted = text || (shownKeys.has(field) ? "" : field.value);
  shownKeys.set(field, key);
  if (field.value !== wanted) field.value = wanted;
  fit(field);
  const thumbnails = photos.map((photo, index) => {
    const button = Object.assign(document.createElement("button"), { type: "button" });
    button.ariaLabel = `Remove photo ${index + 1}`;
    button.append(Object.assign(new Image(), { src: photo, alt: "" }));
    button.onclick = () => replace(key, { ...draftOf(key), photos: photos.toSpliced(index, 1) });
    return button;
  });
  field.form?.querySelector("[data-photos]")?.replaceChildren(...thumbnails);
}

/** Make a text area as tall as its text. @param {HTMLElement} field */
function fit(field) {
  if (!(field instanceof HTMLTextAreaElement) || CSS.supports("field-sizing", "content")) return;
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight}px`;
}

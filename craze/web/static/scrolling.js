// A transcript follows its end while the user is there, and otherwise stays where they read.

const NEAR_END_PX = 24;
let isFollowing = true;
let holdsOnce = false;
/** @type {Element | null} */
let watched = null;

// The keyboard, a growing draft and a new panel all take room from the transcript.
const resizes = new ResizeObserver(() => isFollowing && goToEnd());

export function goToEnd() {
  if (watched) watched.scrollTop = watched.scrollHeight;
  notePosition();
}

/** Keep the view still through the next change, even at the end: the user is opening a fold. */
export function holdStill() {
  holdsOnce = true;
}

/** Make a change to the page without moving what the user is reading. @param {() => void} change */
export function keepingPlace(change) {
  const before = watched;
  const height = before?.scrollHeight;
  const anchor = before && (holdsOnce || !isFollowing) ? firstInView(before) : undefined;
  const top = anchor?.getBoundingClientRect().top ?? 0;
  change();
  watched = document.querySelector("[data-follow]");
  if (watched !== before) {
    resizes.disconnect();
    if (watched) resizes.observe(watched);
    holdsOnce = false;
    goToEnd();
  } else if (watched && anchor?.isConnected) {
    const moved = anchor.getBoundingClientRect().top - top;
    if (Math.abs(moved) >= 1) watched.scrollTop += moved; // A needless write would stop a fling.
    holdsOnce &&= height === watched.scrollHeight;
    notePosition();
  } else if (isFollowing && height !== watched?.scrollHeight) {
    goToEnd();
  }
}

export function notePosition() {
  if (!watched) return;
  isFollowing = watched.scrollHeight - watched.scrollTop - watched.clientHeight < NEAR_END_PX;
  watched.parentElement?.toggleAttribute("data-away", !isFollowing);
}

/** @param {Element} view */
function firstInView(view) {
  const top = view.getBoundingClientRect().top;
  return [...view.querySelectorAll("[data-part]")].find(
    (part) => !part.querySelector("[data-part]") && part.getBoundingClientRect().bottom > top,
  );
}

document.addEventListener("scroll", (event) => event.target === watched && notePosition(), true);

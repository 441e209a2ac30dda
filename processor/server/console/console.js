// Keeps a page current, or says why it is not. Everything else works without this script.
"use strict";

const interval = 2000;
const main = document.querySelector("main[data-live]");
const sign = document.getElementById("live");
const offline = document.getElementById("offline");
let pausedByHand = false;

// pauseReason is null while updates may go on.
function pauseReason() {
  if (pausedByHand) return "Paused";
  if (!getSelection().isCollapsed) return "Paused while text is selected";
  if (main.querySelector("tr:has(.button:hover), .gauge:has(.button:hover)") && matchMedia("(hover)").matches) {
    return "Paused under the pointer"; // or a button could change just before it is clicked
  }
  return null;
}

function showSign() {
  const reason = pauseReason() ?? (offline.hidden ? null : "Out of date");
  const text = reason ?? "Live";
  if (sign.textContent !== text) sign.firstElementChild.textContent = text;
  sign.classList.toggle("paused", reason !== null);
}

// patch changes only what differs, so that the focus, the scroll position and typed text stay.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName) {
    old.replaceWith(fresh);
    return;
  }
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    const readersOwn = name === "open"; // what the reader has unfolded stays so
    if (!fresh.hasAttribute(name) && !readersOwn) old.removeAttribute(name);
  }
  for (const {name, value} of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const wanted = [...fresh.childNodes];
  const present = [...old.childNodes];
  wanted.forEach((child, i) => i < present.length ? patch(present[i], child) : old.append(child));
  present.slice(wanted.length).forEach(child => child.remove());
}

async function fetchMain() {
  try {
    // The address may hold a password, which fetch refuses.
    const response = await fetch(location.origin + location.pathname + location.search, {signal: AbortSignal.timeout(10000)});
    return new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main[data-live]");
  } catch {
    return null;
  }
}

async function refresh() {
  const began = performance.now();
  if (!document.hidden && pauseReason() === null) {
    const fresh = await fetchMain();
    offline.hidden = fresh !== null;
    if (fresh && pauseReason() === null) update(fresh);
  }
  showSign();
  // A page that is slow to make is asked for less often.
  setTimeout(refresh, Math.min(15000, Math.max(interval, 4 * (performance.now() - began))));
}

// update keeps the focus on the link that had it, wherever that now stands.
function update(fresh) {
  const href = document.activeElement.closest("main a")?.getAttribute("href");
  patch(main, fresh);
  if (href && document.activeElement.getAttribute("href") !== href) {
    document.activeElement.blur();
    main.querySelector(`a[href="${CSS.escape(href)}"]`)?.focus({preventScroll: true});
  }
}

if (main) {
  sign.hidden = false;
  sign.addEventListener("click", () => {
    pausedByHand = !pausedByHand;
    showSign();
  });
  document.addEventListener("selectionchange", showSign);
  setTimeout(refresh, interval);
}

document.addEventListener("keydown", event => {
  if (event.key === "/" && !event.ctrlKey && !event.metaKey && !event.target.closest("input, select")) {
    event.preventDefault();
    document.getElementById("search").focus();
  }
});

// Keeps a page current. ctl renders it, and sends it again over a stream whenever it differs.
"use strict";

const root = document.documentElement;
// ctl sends something every second.
const silence = 3000;
// This is the only way for text to become HTML here, and it is given nothing but ctl's own pages.
const policy = window.trustedTypes?.createPolicy("page", { createHTML: (html) => html });

let stream, watchdog, typing;

// The style shows colours only while the page is fresh.
function setFresh(fresh) {
  root.classList.toggle("fresh", fresh);
  root.classList.toggle("stale", !fresh);
  clearTimeout(watchdog);
  if (fresh) watchdog = setTimeout(setFresh, silence, false);
}

// A browser gives one host six connections, so a tab that is hidden gives its own up.
function connect() {
  stream?.close();
  root.classList.remove("leaving");
  if (document.hidden) return setFresh(false);
  stream = new EventSource(location.pathname + location.search);
  stream.onerror = () => setFresh(false);
  stream.onmessage = ({ data }) => {
    const page = JSON.parse(data);
    if (page) {
      const parsed = new DOMParser().parseFromString(policy?.createHTML(page.html) ?? page.html, "text/html");
      morph(document.getElementById("app"), parsed.getElementById("app"));
      document.title = page.title;
    }
    setFresh(true);
  };
}

// A form's id property may be one of its fields.
const idOf = (node) => node?.getAttribute?.("id");

// Changes only what differs, so that focus, selection and scrolling stay.
function morph(old, next) {
  if (old.isEqualNode(next)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = next.nodeValue);
  for (const name of old.getAttributeNames()) if (name !== "open" && !next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);

  const byId = new Map([...old.children].reverse().map((child) => [idOf(child), child]));
  let cursor = old.firstChild;
  const dropUntil = (kept) => {
    while (cursor !== kept) {
      const gone = cursor;
      cursor = cursor.nextSibling;
      gone.remove();
    }
  };
  for (const child of [...next.childNodes]) {
    const id = idOf(child);
    const match = id ? byId.get(id) : cursor;
    byId.delete(id);
    if (match?.parentNode !== old || match.nodeName !== child.nodeName || idOf(match) !== id) {
      old.insertBefore(child, cursor);
      continue;
    }
    dropUntil(match);
    cursor = match.nextSibling;
    morph(match, child);
  }
  dropUntil(null);
}

// A filter is part of the URL, and the stream of that URL brings its result.
function applyFilter(event) {
  const form = event.target.closest("form[data-filter]");
  if (!form) return;
  event.preventDefault();
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ""));
  clearTimeout(typing);
  typing = setTimeout(() => {
    history.replaceState(null, "", query.size ? "?" + query : location.pathname);
    connect();
  }, 80);
}

function onClick({ target }) {
  if (target.matches("#theme")) {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
  } else if (target.matches("[data-reload]")) {
    connect();
  } else if (target.matches("[data-copy]")) {
    getSelection().selectAllChildren(target.previousElementSibling);
    navigator.clipboard.writeText(target.previousElementSibling.textContent);
  }
}

// Tab stops once at each pool, and the arrow keys move among its tiles.
function onKey(event) {
  const { key, target } = event;
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  let next;
  if (key === "/" && !target.matches("input[type=search], select")) {
    next = document.getElementById("search");
  } else if (target.matches(".tiles a")) {
    const tiles = [...target.parentNode.children];
    const columns = tiles.findLastIndex((tile) => tile.offsetTop === tiles[0].offsetTop) + 1;
    const at = tiles.indexOf(target);
    next = tiles[{ ArrowLeft: at - 1, ArrowRight: at + 1, ArrowUp: at - columns, ArrowDown: at + columns, Home: 0, End: tiles.length - 1 }[key]];
  }
  if (next) {
    event.preventDefault();
    next.focus();
  }
}

if (["light", "dark"].includes(localStorage.theme)) root.dataset.theme = localStorage.theme;
setFresh(true);
addEventListener("DOMContentLoaded", connect);
addEventListener("pagehide", () => setFresh(false));
document.addEventListener("visibilitychange", connect);
document.addEventListener("input", applyFilter);
document.addEventListener("submit", applyFilter);
// A plan may take a while, and some browsers end the stream as soon as they begin to leave a page.
document.addEventListener("submit", (event) => root.classList.toggle("leaving", !event.defaultPrevented));
document.addEventListener("click", onClick);
document.addEventListener("keydown", onKey);

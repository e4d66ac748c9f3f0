// Keeps a page up to date in place, so that focus, selected text, ticked boxes and the scroll position stay.
(() => {
  // A form's id property would be its input of that name, so the attribute is read.
  const idOf = (node) => node.getAttribute?.("id") ?? "";
  const same = (old, fresh) => old.nodeName === fresh.nodeName && idOf(old) === idOf(fresh);

  function syncAttributes(old, fresh) {
    for (const name of old.getAttributeNames()) {
      // Whether a <details> is open is the reader's choice.
      if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
  }

  // A node with an id is only ever matched by that id, so a tick never moves to another row.
  function sync(old, fresh) {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.data !== fresh.data) old.data = fresh.data;
      return;
    }
    syncAttributes(old, fresh);
    const wanted = new Set([...fresh.children].map(idOf));
    for (const child of [...old.children]) {
      if (idOf(child) && !wanted.has(idOf(child))) child.remove();
    }
    let at = old.firstChild;
    for (const next of [...fresh.childNodes]) {
      const match = findMatch(at, next);
      if (!match) {
        old.insertBefore(next, at);
        continue;
      }
      while (at !== match) at = drop(at);
      sync(match, next);
      at = match.nextSibling;
    }
    while (at) at = drop(at);
  }

  // Text is matched only where it stands. An element without an id is not looked for beyond one that has an id.
  function findMatch(from, fresh) {
    for (let old = from; old; old = old.nextSibling) {
      if (same(old, fresh)) return old;
      if (fresh.nodeType !== Node.ELEMENT_NODE || (idOf(old) && !idOf(fresh))) break;
    }
    return null;
  }

  function drop(node) {
    const next = node.nextSibling;
    node.remove();
    return next;
  }

  async function update() {
    try {
      const reply = await fetch(location.origin + location.pathname + location.search, {
        headers: { "Nightjar-Update": "1" },
        signal: AbortSignal.timeout(8000),
      });
      const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").getElementById("page");
      if (!fresh || (reply.status >= 500 && !document.getElementById("problem"))) throw new Error(reply.statusText);
      sync(document.getElementById("page"), fresh);
      document.getElementById("stale").hidden = true;
    } catch {
      document.getElementById("stale").hidden = false;
    }
  }

  let timer;
  function schedule() {
    clearTimeout(timer);
    const seconds = Number(document.getElementById("page").dataset.refresh);
    if (seconds > 0 && !document.hidden) timer = setTimeout(() => update().then(schedule), seconds * 1000);
  }

  document.addEventListener("visibilitychange", () => {
    if (!document.hidden && Number(document.getElementById("page").dataset.refresh) > 0) update().then(schedule);
  });
  // A second click would be refused, and that refusal would hide that the first one has worked.
  let confirmed = false;
  document.addEventListener("submit", (event) => {
    if (event.target.method !== "post") return;
    if (confirmed) event.preventDefault();
    confirmed = true;
  });
  // A confirmation that the Back button brings back from memory would still say that nothing has been changed.
  window.addEventListener("pageshow", (event) => {
    if (event.persisted && confirmed) location.reload();
  });
  schedule();
})();

// Replaces the live parts in place, which keeps the scroll position, open rows and typed text.
const interval = document.body.dataset.refreshSeconds * 1000;
const patience = 15000;
const key = (details) => details.dataset.key ?? details.id;
let timer;
let running = false;

function show(fresh) {
  const open = new Map([...document.querySelectorAll("details")].map((d) => [key(d), d.open]));
  for (const details of fresh.querySelectorAll("details")) {
    details.open = open.get(key(details)) ?? details.open;
  }
  const focused = document.activeElement.closest("details");
  const selection = getSelection();
  for (const part of document.querySelectorAll("[data-live]")) {
    // Someone who is copying from it gets one more interval, and no more.
    const copying = !selection.isCollapsed && part.contains(selection.anchorNode);
    if (copying && !part.classList.contains("held")) part.classList.add("held");
    else part.replaceWith(fresh.getElementById(part.id) ?? part);
  }
  if (focused && !focused.isConnected) {
    const again = [...document.querySelectorAll("details")].find((d) => key(d) === key(focused));
    again?.firstElementChild.focus({ preventScroll: true });
  }
  document.title = fresh.title;
}

// An old title and a green icon would pass for good news.
function blankTab(why) {
  document.title = `${why} · queuewatch`;
  document.getElementById("icon").href = "data:,";
}

async function refresh() {
  clearTimeout(timer);
  // A hidden tab must not keep spending the sources' budget.
  if (document.hidden) return blankTab("Paused");
  if (running) return;
  running = true;
  let stale = false;
  try {
    // Spelt out, because fetch refuses an address that holds a password.
    const address = location.origin + location.pathname + location.search;
    const reply = await fetch(address, { signal: AbortSignal.timeout(patience) });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    // A proxy may answer with an error page or a sign-in form.
    if (!fresh.getElementById("queues")) throw new Error("not the status page");
    show(fresh);
  } catch {
    stale = true;
    blankTab("Not answering");
  }
  document.getElementById("stale").hidden = !stale;
  running = false;
  timer = setTimeout(refresh, interval);
}

timer = setTimeout(refresh, interval);
document.addEventListener("visibilitychange", refresh);
for (const menu of document.querySelectorAll("select")) {
  menu.addEventListener("change", () => menu.form.submit());
}

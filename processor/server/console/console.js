// The front page fetches itself every two seconds, unless it is hidden or some of it is selected.
async function refresh() {
  const main = document.querySelector("main[data-live]");
  if (!main) return;
  if (!document.hidden && getSelection().isCollapsed) {
    let fresh = null;
    try {
      const response = await fetch(location.origin + location.pathname + location.search, {signal: AbortSignal.timeout(10000)});
      fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main[data-live]");
    } catch {}
    document.getElementById("offline").hidden = fresh !== null;
    if (fresh && !fresh.isEqualNode(main) && !main.querySelector("a:hover, a:focus")) main.replaceWith(fresh);
  }
  setTimeout(refresh, 2000);
}
setTimeout(refresh, 2000);

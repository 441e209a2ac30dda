const search = document.getElementById("search");
const found = document.getElementById("found");
const searched = document.getElementById("searched");
const entries = [...document.querySelectorAll("[data-find]")];

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  let rows = 0;
  for (const entry of entries) {
    const text = entry.dataset.find.toLowerCase();
    entry.hidden = !words.every((word) => text.includes(word));
    if (!entry.hidden && entry.tagName === "TR") {
      rows++;
    }
  }
  found.textContent = words.length === 0 ? "" : rows + (rows === 1 ? " match" : " matches");
  searched.textContent = words.length === 0 ? "" :
    "The lists and timelines have only what matches “" + search.value.trim() + "”: " + found.textContent + ". The totals cover the rest too.";
}

function openTarget() {
  const details = document.getElementById(location.hash.slice(1))?.querySelector("details");
  if (details) {
    details.open = true;
  }
}

search.closest("search").hidden = false;
search.addEventListener("input", filter);
addEventListener("hashchange", openTarget);
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) {
    details.open = true;
  }
});
openTarget();

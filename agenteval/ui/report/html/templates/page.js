// The page can be read without this. It adds the theme switch, the filters and the keys.
const byId = (id) => document.getElementById(id);

function setUpTheme() {
  const style = document.documentElement.style;
  const stored = (action) => {
    try {
      return action(localStorage);
    } catch {
      return null; // a sandboxed viewer has no storage
    }
  };
  style.colorScheme = stored((storage) => storage.getItem("agenteval-theme")) ?? "";
  byId("@theme").hidden = false;
  byId("@theme").addEventListener("click", () => {
    const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = dark ? "light" : "dark";
    stored((storage) => storage.setItem("agenteval-theme", style.colorScheme));
  });
}

const FILTERS = ["words", "status", "slice", "label"];

// The address is `#PLACE?FILTERS`. The filters stay after the `#`, since a changed query breaks a signed link.
function readAddress(hash) {
  const [place, query] = hash.slice(1).split(new RegExp(`\\?(?=(?:${FILTERS.join("|")})=)`));
  let id = place;
  try {
    id = decodeURIComponent(place);
  } catch {
    // Someone typed it, with a bare `%`.
  }
  return { id, filters: new URLSearchParams(query) };
}

function setUpTasks(form) {
  const rows = [...document.querySelectorAll(".task")];
  const texts = rows.map((row) => `${row.querySelector("code").textContent.toLowerCase()} ${row.dataset.words}`);
  const fields = form.elements;

  function filter() {
    const words = fields.words.value.toLowerCase().split(/\s+/);
    const chosen = FILTERS.filter((name) => name !== "words" && fields[name].value);
    rows.forEach((row, index) => {
      const fits = chosen.every((name) => row.dataset[name].split("\n").includes(fields[name].value));
      row.hidden = !(fits && words.every((word) => texts[index].includes(word)));
    });
    const shown = rows.filter((row) => !row.hidden).length;
    fields.shown.value = `${shown} of ${rows.length}`;
    byId("@none").hidden = shown > 0;
  }

  function setFilters(filters = new URLSearchParams()) {
    for (const name of FILTERS) {
      fields[name].value = filters.get(name) ?? "";
      fields[name].value ||= ""; // a choice that this page lacks
    }
    filter();
  }

  function addressOf(id) {
    const used = FILTERS.filter((name) => fields[name].value).map((name) => [name, fields[name].value]);
    return `#${encodeURIComponent(id).replace("%40", "@")}${used.length ? `?${new URLSearchParams(used)}` : ""}`;
  }

  // Opens what holds the element and scrolls to it. Filters that would hide it are dropped.
  function reveal(id) {
    const target = byId(id);
    if (!target) return;
    if (target.closest(".task")?.hidden) setFilters();
    for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
    const innermost = target.closest("details");
    setTimeout(() => {
      (innermost ?? target).scrollIntoView(); // after the browser's own jump
      const focused = innermost?.firstElementChild ?? Object.assign(target, { tabIndex: -1 });
      focused.focus({ preventScroll: true });
    });
  }

  function followAddress() {
    const { id, filters } = readAddress(location.hash);
    setFilters(filters);
    reveal(id);
  }

  function followLink(link) {
    const { id } = readAddress(link.hash);
    if (link.dataset.filter) setFilters(new URLSearchParams({ [link.dataset.filter]: link.dataset.value }));
    reveal(id);
    history.pushState(null, "", addressOf(id));
  }

  function onFilterChange() {
    filter();
    history.replaceState(null, "", addressOf("@tasks"));
  }

  function move(by) {
    const visible = rows.filter((row) => !row.hidden);
    visible[visible.indexOf(document.activeElement.closest(".task")) + by]?.firstElementChild.focus();
  }

  form.hidden = false;
  form.addEventListener("input", onFilterChange);
  form.addEventListener("reset", () => setTimeout(onFilterChange));
  form.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("hashchange", followAddress);
  document.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    const link = event.target.closest('a[href^="#"]');
    const opening = event.target.closest(".task:not([open]) > summary");
    if (link) {
      event.preventDefault();
      followLink(link);
    } else if (opening) history.replaceState(null, "", addressOf(opening.nextElementSibling.id));
  });
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const typing = event.target.matches("input, select");
    if (event.target === fields.words && event.key === "Enter") move(1);
    else if (!typing && event.key === "/") fields.words.focus();
    else if (!typing && ["j", "k"].includes(event.key)) move(event.key === "j" ? 1 : -1);
    else return;
    event.preventDefault();
  });
  followAddress();
}

setUpTheme();
if (byId("@filters")) setUpTasks(byId("@filters"));

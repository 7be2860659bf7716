// The page can be read without this: it adds the filters, the keys and the theme switch.
const byId = (id) => document.getElementById(id);

byId("theme").hidden = false;
byId("theme").addEventListener("click", () => {
  const style = document.documentElement.style;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
});

if (byId("filters")) {
  const [form, search, status, facet] = ["filters", "search", "status", "facet"].map(byId);
  const rows = [...document.querySelectorAll("#tasks details")].map((element) => ({
    element,
    facets: element.dataset.facets.split("\n").filter(Boolean),
    text: [element.firstElementChild.textContent, element.dataset.title, element.dataset.facets].join(" ").toLowerCase(),
  }));
  for (const name of [...new Set(rows.flatMap((row) => row.facets))].sort()) facet.add(new Option(name, name));

  const filter = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    for (const { element, facets, text } of rows) {
      element.hidden =
        (status.value && element.dataset.status !== status.value) ||
        (facet.value && !facets.includes(facet.value)) ||
        !words.every((word) => text.includes(word));
    }
    const shown = rows.filter((row) => !row.element.hidden).length;
    byId("shown").value = `${shown} of ${rows.length}`;
    byId("none").hidden = shown > 0;
  };
  const filterOnly = (name) => {
    form.reset();
    if (name && ![...facet.options].some((option) => option.value === name)) facet.add(new Option(name, name));
    facet.value = name;
    filter();
  };
  const reveal = (hash) => {
    const row = byId(hash.slice(1));
    if (!row?.matches("details")) return;
    if (row.hidden) filterOnly("");
    row.open = true;
    row.scrollIntoView();
    setTimeout(() => row.firstElementChild.focus({ preventScroll: true })); // after the browser's own jump
  };
  const move = (by) => {
    const visible = rows.map((row) => row.element).filter((element) => !element.hidden);
    visible[visible.indexOf(document.activeElement.closest("details")) + by]?.firstElementChild.focus();
  };

  form.hidden = false;
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  document.addEventListener("click", ({ target }) => {
    const link = target.closest("a");
    if (link?.dataset.facet) filterOnly(link.dataset.facet);
    else if (link) reveal(link.hash);
  });
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const typing = event.target.matches("input, select");
    if (event.target === search && event.key === "Enter") move(1);
    else if (!typing && event.key === "/") search.focus();
    else if (!typing && "jk".includes(event.key)) move(event.key === "j" ? 1 : -1);
    else return;
    event.preventDefault();
  });
  filter();
  reveal(location.hash);
}

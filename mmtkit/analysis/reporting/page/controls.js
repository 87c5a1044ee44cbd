// The address holds the view. The controls write to it, and they and the list are drawn from it.
const PAGE = 25;
const [section, guide, form, count, list, more] = ["examples", "guide", "controls", "count", "list", "more"]
  .map((id) => document.getElementById(id));
const DEFAULTS = {
  search: "",
  system: data.systems[1] ?? data.systems[0] ?? "",
  against: data.systems[0] ?? "",
  filter: "all",
  sort: "line",
  shown: PAGE,
};
const CONTROLS = ["search", "system", "against", "filter", "sort"].map((name) => form.elements[name]);
const PICTURE_ORDERS = ["helps", "harms"];
const probed = new Map(data.probed);
let view, matches;

// An address may be of another report, or mistyped: what this page lacks gets its default.
function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const found = { ...DEFAULTS, shown: Math.max(PAGE, parseInt(given.get("shown")) || 0) };
  for (const { id, options } of CONTROLS) {
    const offered = !options || Array.from(options).some((option) => option.value === given.get(id));
    if (given.has(id) && offered) found[id] = given.get(id);
  }
  if (PICTURE_ORDERS.includes(found.sort) && !probed.has(found.system)) found.sort = DEFAULTS.sort;
  return found;
}

function writeAddress(changes, { replace }) {
  const address = new URL(location.href);
  const entries = Object.entries({ ...view, ...changes });
  address.hash = new URLSearchParams(entries.filter(([name, value]) => value !== DEFAULTS[name]));
  history[replace ? "replaceState" : "pushState"]({ typing: "search" in changes }, "", address);
  view = readAddress();
}

function fillList() {
  const added = matches.slice(list.children.length, view.shown).map((sentence) => article(sentence, view));
  list.append(...added);
  more.hidden = list.children.length === matches.length;
  return added;
}

function render() {
  view = readAddress();
  for (const control of CONTROLS) {
    if (control.value !== view[control.id]) control.value = view[control.id]; // or typing is disturbed
  }
  matches = select(view);
  count.textContent = `${matches.length} of ${data.sentences.length}`;
  list.replaceChildren();
  fillList();
}

// What else must change for a control's new value to mean something.
function consequences(name, value) {
  if (name === "system" && value === view.against) return { against: view.system };
  if (name === "against" && value === view.system) return { system: view.against };
  if (name === "sort" && PICTURE_ORDERS.includes(value) && !probed.has(view.system)) {
    const [system] = probed.keys();
    return { system, ...consequences("system", system) };
  }
  return {};
}

form.oninput = ({ target: { id, value } }) => {
  const scrolledIn = guide.getBoundingClientRect().bottom < 0;
  const stillTyping = id === "search" && Boolean(history.state?.typing); // one step back undoes a search
  writeAddress({ [id]: value, ...consequences(id, value), shown: PAGE }, { replace: stillTyping });
  render();
  if (scrolledIn) scrollBy(0, guide.getBoundingClientRect().bottom);
};
form.onsubmit = (event) => event.preventDefault();

more.onclick = () => {
  writeAddress({ shown: view.shown + PAGE }, { replace: true });
  const [first] = fillList();
  first.focus({ preventScroll: true });
};

// Pictures stick below the controls, whose height follows the width.
new ResizeObserver(() => section.style.setProperty("--controls-height", `${form.offsetHeight}px`)).observe(form);

addEventListener("popstate", render);
render();
const opened = performance.getEntriesByType("navigation")[0]?.type === "navigate";
if (opened && location.hash.includes("=")) addEventListener("load", () => section.scrollIntoView());

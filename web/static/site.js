// Conveniences only: every page also works without them. HTML is taken from this server alone,
// which has escaped all text in it; messages are set as text.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const on = (type, selector, handle) =>
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });

function note(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text, role: "alert" });
}

// Of two requests for one place, only the later is shown.
const latestFor = new WeakMap();
async function fill(place, url) {
  latestFor.set(place, url);
  try {
    const response = await fetch(url, { headers: { Accept: "text/x-fragment" } });
    const text = await response.text();
    if (latestFor.get(place) !== url) return;
    if (response.headers.get("Content-Type").startsWith("text/html")) place.innerHTML = text;
    else place.replaceChildren(note("p", "problem", text));
  } catch {
    place.replaceChildren(note("p", "problem", "The server does not answer."));
  }
}

// A refused form keeps what was typed, and shows each problem beside its field.
async function send(form, submitter) {
  const fields = new FormData(form, submitter);
  const body = form.enctype === "multipart/form-data" ? fields : new URLSearchParams(fields);
  const request = { method: "POST", body, headers: { Accept: "application/json" } };
  try {
    const response = await fetch(form.getAttribute("action"), request);
    const isJson = response.headers.get("Content-Type") === "application/json";
    return isJson ? await response.json() : { message: await response.text() };
  } catch {
    return { message: "The server does not answer." };
  }
}

on("submit", "form[data-scripted]", async (form, event) => {
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  form.ariaBusy = "true";
  const answer = await send(form, event.submitter);
  form.ariaBusy = null;
  if (answer.location) return location.assign(answer.location);

  all(".fault, .problem", form).forEach((old) => old.remove());
  all("[aria-invalid]", form).forEach((field) => (field.ariaInvalid = null));
  for (const [name, problems] of Object.entries(answer.fields ?? {})) {
    const field = form.elements.namedItem(name);
    field.ariaInvalid = "true";
    field.after(...problems.map((problem) => note("span", "fault", problem)));
  }
  (form.querySelector(".selection") ?? form).append(note("p", "problem", answer.message));
  form.querySelector("[aria-invalid]")?.focus();
  form.dataset.refused = "";
});

on("submit", "form[data-filters]", (form, event) => {
  event.preventDefault();
  location.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
});

on("keydown", "form textarea", (field, event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) field.form.requestSubmit();
});

on("change", "[data-select-all]", (box) => {
  all('[name="trace"]', box.form).forEach((each) => (each.checked = box.checked));
});

on("click", ".listing tbody tr", (row, event) => {
  const isControl = event.target.closest("a, button, td:has(input)");
  if (!isControl && !getSelection().toString()) row.querySelector("[data-row-link]").click();
});

on("click", "[data-back]", (link, event) => {
  if (!document.referrer) return;
  event.preventDefault();
  history.back();
});

function choose(link) {
  const tree = link.parentElement;
  const before = tree.querySelector("[aria-current]");
  if (before) Object.assign(before, { ariaCurrent: null, tabIndex: -1 });
  Object.assign(link, { ariaCurrent: "true", tabIndex: 0 }).focus();
  history.replaceState(null, "", link.href);
  fill(document.getElementById("span"), tree.dataset.tree + link.dataset.span);
}

on("click", "[data-span]", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  choose(link);
});

on("keydown", "[data-span]", (link, event) => {
  const next = {
    ArrowDown: link.nextElementSibling,
    ArrowUp: link.previousElementSibling,
    Home: link.parentElement.firstElementChild,
    End: link.parentElement.lastElementChild,
  }[event.key];
  if (!next) return;
  event.preventDefault();
  choose(next);
});

for (const tree of all("[data-tree]")) {
  const current = tree.querySelector("[aria-current]") ?? tree.firstElementChild;
  current.tabIndex = 0;
  tree.scrollTop = current.offsetTop - tree.offsetTop - tree.clientHeight / 2;
}

for (const details of all("details[data-load]")) {
  const load = () => fill(details.querySelector("[data-loaded]"), details.dataset.load);
  details.addEventListener("toggle", load, { once: true });
}

for (const list of all("nav[data-load]").filter((each) => each.checkVisibility())) {
  fill(list, list.dataset.load).then(() => {
    const current = all("a", list).find((link) => link.pathname === location.pathname);
    if (!current) return;
    current.ariaCurrent = "true";
    list.scrollTop = current.offsetTop - list.clientHeight / 2;
  });
}

all("[data-previews]").forEach(async (table) => {
  const boxes = all('[name="trace"]', table);
  const ids = boxes.map((box) => box.value);
  const previews = await (await fetch(`/traces/previews?ids=${ids}`)).json();
  for (const box of boxes) {
    const cells = all(".brief", box.closest("tr"));
    previews[box.value]?.forEach((text, at) => (cells[at].textContent = text));
  }
});

all("[data-poll]").forEach(async function poll(place) {
  await fill(place, place.dataset.poll);
  if (place.querySelector("[data-ended]")) location.reload();
  else setTimeout(poll, 700, place);
});

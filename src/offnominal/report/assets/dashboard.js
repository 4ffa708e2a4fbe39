const find = (selector, within = document) => within.querySelector(selector);
const dialog = find("dialog");
const form = find("form");
const cards = new Map();
const incidents = new Map();
const TONES = { active: "alarm", acknowledged: "warning" };
let tags = [];
let confirmed;

// Strings become text nodes, so nothing from the plant is ever parsed as markup.
function make(name, ...children) {
  const element = document.createElement(name);
  element.append(...children);
  return element;
}

function button(text, onclick) {
  return Object.assign(make("button", text), { className: "act", onclick });
}

// Left alone while it is unchanged, so that a click or a selection is not lost to a refresh.
function fillTable(table, rows) {
  if (table.shown === (table.shown = JSON.stringify(rows))) return;
  table.replaceChildren(make("tbody", ...rows.map((row) => make("tr", ...row.map((cell) => make("td", cell))))));
}

const localTime = (moment) => new Date(moment).toLocaleString("sv");

async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const post = body && { method: "POST", body: JSON.stringify(body) };
  const answer = await fetch(`api/${path}`, { headers, signal: AbortSignal.timeout(30000), ...post });
  if (answer.status === 401 && !dialog.open) ask("This monitor needs its token", ["token"], ({ token }) => (sessionStorage.token = token));
  if (!answer.ok) throw new Error((await answer.json()).error);
  return body ? null : answer.json();
}

function ask(title, fields, then) {
  find("h2", dialog).textContent = title;
  for (const input of form.querySelectorAll("input, select")) input.disabled = input.parentElement.hidden = !fields.includes(input.name);
  form.who.value = localStorage.who ?? "";
  form.why.value = find("#refusal").textContent = "";
  form.why.required = fields.includes("duration");
  confirmed = then;
  dialog.showModal();
}

function act(title, path, given = {}, fields = []) {
  ask(title, ["who", "why", ...fields], async (entered) => {
    localStorage.who = entered.who;
    await call(path, { ...entered, ...given });
  });
}

function shelve(tag) {
  form.tag.replaceChildren(...tags.map((name) => new Option(name, name, false, name === tag)));
  act("Take a tag out of the score", "shelve", {}, ["tag", "duration"]);
}

form.onsubmit = async (submit) => {
  submit.preventDefault();
  try {
    await confirmed(Object.fromEntries(new FormData(form)));
    dialog.close();
    await refresh();
    cards.forEach(showDetails);
  } catch (error) {
    find("#refusal").textContent = error.message;
  }
};
find("#cancel").onclick = () => dialog.close();
find("#shelve").onclick = () => shelve();

function plot(element, figure) {
  element.hidden = !figure;
  if (!figure) return;
  element.style.height = `${figure.height}px`;
  figure.spec.layout.uirevision = "kept"; // a zoom outlasts a refresh
  return draw(element, figure.spec);
}

async function showDetails(card) {
  if (!card.open || card.loading) return;
  card.loading = true;
  try {
    const details = await call(`alarms/${card.alarm.id}`);
    plot(find(".plot", card), details.figure);
    find(".caption", card).textContent = details.caption;
    find(".suspects", card).innerHTML = details.suspects; // the report's table, escaped by the server
    alignNumbers(card);
    fillTable(find(".trail", card), details.trail.map(({ at, action, who, why }) => [localTime(at), action, who, why]));
  } catch (error) {
    find(".caption", card).textContent = error.message;
  }
  card.loading = false;
}

function newCard({ id, state }) {
  const card = find("template").content.firstElementChild.cloneNode(true);
  const mark = (mark) => act(`Mark alarm ${id} as ${mark === "fault" ? "a real fault" : "normal"}`, `alarms/${id}/mark`, { mark });
  card.id = `event-${id}`;
  card.ontoggle = () => showDetails(card);
  card.open = state === "active" && ![...cards.values()].some((other) => other.open && other.alarm.state === "active");
  find("[name=acknowledge]", card).onclick = () => act(`Acknowledge alarm ${id}`, `alarms/${id}/acknowledge`);
  find("[name=shelve]", card).onclick = () => shelve(card.alarm.suspects[0]?.tag ?? card.alarm.tags[0]);
  find("[name=fault]", card).onclick = () => mark("fault");
  find("[name=normal]", card).onclick = () => mark("normal");
  return card;
}

function showAlarm(alarm) {
  if (!cards.has(alarm.id)) cards.set(alarm.id, newCard(alarm));
  const card = cards.get(alarm.id);
  const unseen = alarm.state === "returned" && !alarm.acknowledged;
  const remarks = [alarm.when, alarm.kind, alarm.standing && "standing", unseen && "not acknowledged", alarm.mark && `marked ${alarm.mark}`];
  const changed = card.alarm && card.alarm.state !== alarm.state;
  if (changed && alarm.returned && !card.matches(":hover, :focus-within")) card.open = false; // unless it is in use
  card.alarm = alarm;
  card.className = TONES[alarm.state] ?? "plain";
  find(".state", card).textContent = alarm.state;
  find("h3", card).textContent = `${alarm.id}. ${alarm.summary}`;
  find("small", card).textContent = remarks.filter(Boolean).join(" · ");
  find("[name=acknowledge]", card).disabled = Boolean(alarm.acknowledged);
  Object.assign(find("pre", card), { textContent: alarm.notes.join("\n"), hidden: !alarm.notes.length });
  if (changed) showDetails(card);
  return card;
}

function place(parent, children) {
  if (children.length !== parent.children.length || children.some((child, at) => child !== parent.children[at])) parent.replaceChildren(...children);
}

function showIncident(id, alarms) {
  if (!incidents.has(id)) {
    const all = button("Acknowledge all", () => act(`Acknowledge all of incident ${id}`, `incidents/${id}/acknowledge`));
    incidents.set(id, Object.assign(make("div", make("p", make("span"), all)), { className: "incident" }));
  }
  const incident = incidents.get(id);
  const heading = incident.firstChild;
  heading.hidden = alarms.length === 1;
  heading.firstChild.textContent = `Incident ${id}: ${alarms[0].flood ? "a flood of " : ""}${alarms.length} alarms`;
  heading.lastChild.disabled = alarms.every((alarm) => alarm.acknowledged);
  place(incident, [heading, ...alarms.map(showAlarm)]);
  return incident;
}

function showHeader(tone, lead, troubles) {
  find("header").className = tone;
  if (find("h1").textContent !== lead) find("h1").textContent = lead;
  document.title = `${lead} · offnominal`;
  const others = troubles.filter((trouble) => trouble !== lead);
  find(".notices").hidden = !others.length;
  find(".notices").replaceChildren(...others.map((trouble) => make("li", trouble)));
}

async function refresh() {
  let state;
  try {
    state = await call("state");
  } catch (error) {
    return showHeader("warning", "No contact with the monitor. What is shown is out of date.", [error.message]);
  }
  tags = state.tags;
  showHeader(state.tone, state.lead, state.troubles);
  find("dl").replaceChildren(...Object.entries(state.facts).map(([label, text]) => make("div", make("dt", label), make("dd", text))));
  const fresh = !find("#score").data;
  const drawing = plot(find("#score"), state.figure);
  if (fresh) drawing?.then(followLinks);

  const grouped = new Map();
  for (const alarm of state.alarms) grouped.set(alarm.incident, [...(grouped.get(alarm.incident) ?? []), alarm]);
  place(find("#alarms"), [...grouped].map(([id, alarms]) => showIncident(id, alarms)));
  find("#none").hidden = grouped.size > 0;
  for (const [id, incident] of incidents) if (!incident.isConnected) incidents.delete(id);
  for (const [id, card] of cards) if (!card.isConnected) cards.delete(id), Plotly.purge(find(".plot", card));

  fillTable(find("#health"), Object.entries(state.health));
  const shelfRow = ([tag, { until, who, why }]) => [tag, `until ${localTime(until * 1000)}`, `${who}: ${why}`, button("Unshelve", () => act(`Watch ${tag} again`, "unshelve", { tag }))];
  fillTable(find("#shelves"), Object.entries(state.shelves).map(shelfRow));
}

(async () => {
  for (let round = 0; ; round++) {
    await refresh();
    if (round % 5 === 4) for (const card of cards.values()) if (!card.alarm.returned) showDetails(card);
    await new Promise((resume) => setTimeout(resume, 1000));
  }
})();

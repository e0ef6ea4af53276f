"use strict";

const byId = (id) => document.getElementById(id);
const study = JSON.parse(byId("study").textContent);

// What localStorage holds is read anew before each change, so that two tabs do not undo each other.
const unsaved = new Map();
const store = {
  get(name) {
    try {
      return unsaved.get(name) ?? JSON.parse(localStorage.getItem(`slic/${study.id}/${name}`));
    } catch {
      return null;
    }
  },
  set(name, value) {
    try {
      localStorage.setItem(`slic/${study.id}/${name}`, JSON.stringify(value));
      unsaved.delete(name);
    } catch {
      unsaved.set(name, value);
      byId("unsaved").hidden = false;
    }
  },
};

let rater = store.get("rater");
let position = 0; // The post on show.
let order = []; // This rater's own shuffle of its summaries.
let current = 0; // The card that the keys act on.

const ownName = (what) => `${what}/${rater.toLowerCase()}`;
const ratings = () => store.get(ownName("ratings")) ?? {};
const isFinished = (rating) =>
  rating !== undefined && ![...rating.quality, ...rating.factual, rating.best].includes(null);

/** Changes the rating of the post on show. */
function change(edit = () => {}) {
  const all = ratings();
  const blanks = () => study.posts[position].summaries.map(() => null);
  all[position] ??= { order, quality: blanks(), factual: blanks(), best: null };
  edit(all[position], order[current]);
  store.set(ownName("ratings"), all);
  mark(all);
}

function shuffle(length) {
  const lots = Array.from({ length }, Math.random);
  return [...lots.keys()].sort((one, other) => lots[one] - lots[other]);
}

function goTo(post) {
  position = Math.max(0, Math.min(post, study.posts.length - 1));
  current = 0;
  store.set(ownName("position"), position);
  const { prompt, summaries } = study.posts[position];
  order = ratings()[position]?.order ?? shuffle(summaries.length);
  byId("post").textContent = prompt;
  byId("summaries").replaceChildren(...order.map((index, card) => draw(summaries[index], card)));
  change();
  window.scrollTo(0, 0);
}

function draw(text, card) {
  const section = byId("summary").content.firstElementChild.cloneNode(true);
  section.querySelector(".text").textContent = text;
  section.addEventListener("click", ({ target }) => {
    current = card;
    change(answers[target.dataset.key]);
  });
  return section;
}

function mark(all) {
  const rating = all[position];
  order.forEach((index, card) => {
    const section = byId("summaries").children[card];
    const factual = { true: "y", false: "n" }[rating.factual[index]];
    const pressed = [String(rating.quality[index]), factual, rating.best === index && "b"];
    section.setAttribute("aria-current", card === current);
    for (const button of section.querySelectorAll("button")) {
      button.setAttribute("aria-pressed", pressed.includes(button.dataset.key));
    }
  });
  const finished = Object.values(all).filter(isFinished).length;
  byId("position").textContent = `Post ${position + 1} of ${study.posts.length}`;
  byId("progress").value = finished;
  byId("done").textContent = `${rater}: ${finished} finished${isFinished(rating) ? ", this one too" : ""}`;
  byId("previous").disabled = position === 0;
  byId("next").disabled = position === study.posts.length - 1;
  byId("unfinished").disabled = finished === study.posts.length;
}

function moveBy(cards) {
  current = Math.max(0, Math.min(current + cards, byId("summaries").children.length - 1));
  change();
  byId("summaries").children[current].scrollIntoView({ block: "nearest" });
}

function goToUnfinished() {
  const all = ratings();
  const first = study.posts.findIndex((_, post) => !isFinished(all[post]));
  if (first >= 0) goTo(first);
}

function exportRatings() {
  const finished = Object.entries(ratings()).filter(([, rating]) => isFinished(rating));
  const content = { format: 1, study: study.id, rater, ratings: Object.fromEntries(finished) };
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([JSON.stringify(content)], { type: "application/json" }));
  link.download = `ratings-${rater.replace(/[^\p{L}\p{N}]+/gu, "-")}.json`;
  link.click();
}

function become(name) {
  rater = name;
  store.set("rater", name);
  byId("welcome").hidden = Boolean(name);
  byId("work").hidden = !name;
  if (name) goTo(store.get(ownName("position")) ?? 0);
  else byId("rater").focus();
}

const answers = {
  y: (rating, index) => (rating.factual[index] = true),
  n: (rating, index) => (rating.factual[index] = false),
  b: (rating, index) => (rating.best = index),
};
for (const level of [1, 2, 3, 4, 5]) answers[level] = (rating, index) => (rating.quality[index] = level);

const moves = {
  arrowup: () => moveBy(-1),
  arrowdown: () => moveBy(1),
  arrowleft: () => goTo(position - 1),
  arrowright: () => goTo(position + 1),
  u: goToUnfinished,
  e: exportRatings,
};

document.addEventListener("keydown", (event) => {
  if (!rater || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  if (key in answers) change(answers[key]);
  else if (key in moves) moves[key]();
  else return;
  event.preventDefault();
});
byId("welcome").addEventListener("submit", (event) => {
  event.preventDefault();
  become(byId("rater").value.trim());
});
byId("previous").addEventListener("click", moves.arrowleft);
byId("next").addEventListener("click", moves.arrowright);
byId("unfinished").addEventListener("click", goToUnfinished);
byId("export").addEventListener("click", exportRatings);
byId("leave").addEventListener("click", () => become(null));
become(rater);

// Logs in, follows the address, and keeps what it shows up to date.

import { ask, login, Refusal } from "./api.js";
import { byId, fill, h } from "./dom.js";
import { FleetMap } from "./map.js";
import { address, state } from "./parts.js";
import { view } from "./views.js";

/** The least time between two looks, and the time after one that failed, in milliseconds. */
const PACE = 1000;
const RETRY = 3000;

const [main, link, tools] = [byId("main", HTMLElement), byId("link", HTMLElement), byId("tools", HTMLElement)];
const [form, token, search] = [
  byId("login", HTMLFormElement),
  byId("token", HTMLInputElement),
  byId("search", HTMLInputElement),
];
const map = new FleetMap();
let visit = new AbortController();
/** The steps of the address that is shown, if one is. @type {string | undefined} */
let shown;

/** @param {number} time @returns {Promise<void>} */
const sleep = (time) => new Promise((resolve) => setTimeout(resolve, time));

/** @returns {Place} */
function here() {
  const url = new URL(`https://page/${location.hash.replace(/^#\/*/, "")}`);
  const steps = url.pathname
    .split("/")
    .filter(Boolean)
    .map((step) => new URLSearchParams(`step=${step}`).get("step") ?? "");
  return { steps, query: Object.fromEntries(url.searchParams), signal: visit.signal };
}

/** @param {string} why @returns {void} */
function logOut(why) {
  visit.abort();
  login.set("");
  main.replaceChildren();
  [form.hidden, tools.hidden, shown, document.title] = [false, true, undefined, "Log in · Pinnace"];
  byId("refusal", HTMLElement).textContent = why;
  token.focus();
}

/** @param {Place} place @param {View} next @returns {void} */
function show({ steps }, next) {
  const isElsewhere = shown !== steps.join("/");
  if (isElsewhere) main.replaceChildren();
  fill(main, next.content);
  const holder = document.getElementById("map-holder");
  if (holder && next.map) map.show(holder, next.map);
  document.title = `${next.title} · Pinnace`;
  if (isElsewhere && shown !== undefined && document.activeElement !== search) {
    main.focus();
    scrollTo(0, 0);
  }
  shown = steps.join("/");
}

/** Runs until the address changes. A tab that nobody looks at asks nothing. @param {Place} place @returns {Promise<void>} */
async function follow(place) {
  const { signal } = place;
  let after = "";
  while (!signal.aborted) {
    try {
      // The revision comes first, so that no change falls between it and the answer.
      after = `${(await ask("changes", { query: { after }, signal })).revision}`;
      const asked = performance.now();
      const next = await view(place, map.layout).catch((/** @type {unknown} */ error) => {
        if (!(error instanceof Refusal) || ![400, 403, 404, 409].includes(error.status)) throw error;
        return {
          title: "Not found",
          content: [
            h("h1", { id: "top" }, "Nothing to show"),
            h("p", { id: "problem" }, error.message),
            h("a", { href: "#/" }, "The fleet"),
          ],
        };
      });
      if (signal.aborted) return;
      show(place, next);
      fill(link, state("ready", "Live"));
      document.body.classList.remove("stale");
      // A costly view is asked for less often.
      const pause = Math.max(PACE, Math.min(3 * (performance.now() - asked), 10 * PACE));
      do await sleep(pause);
      while (document.hidden && !signal.aborted);
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof Refusal && error.status === 401) return logOut(error.message);
      fill(
        link,
        state("failing", `Out of date: ${error instanceof Refusal ? error.message : "the upstream does not answer"}`),
      );
      document.body.classList.add("stale");
      after = "";
      await sleep(RETRY);
    }
  }
}

/** @returns {void} */
function go() {
  visit.abort();
  visit = new AbortController();
  const ticket = location.hash.match(/^#login=(.+)/)?.[1];
  if (ticket) {
    history.replaceState(null, "", "#/");
    void logIn(ticket);
  } else if (login.get()) {
    const place = here();
    if (tools.hidden)
      ask("whoami").then(
        ({ name }) => fill(byId("who", HTMLElement), name),
        () => {},
      );
    [form.hidden, tools.hidden] = [true, false];
    if (document.activeElement !== search) search.value = place.query.text ?? "";
    void follow(place);
  } else {
    logOut("");
  }
}

/** Whatever it is given, it keeps only a ticket. @param {string} text @returns {Promise<void>} */
async function logIn(text) {
  const found =
    text.match(/ticket\.[0-9a-f]{64}\.[\w.@-]+/)?.[0] ??
    text.match(/token"?:\s*["']?([0-9a-f]{64})/)?.[1] ??
    text.trim();
  try {
    if (!/^[!-~]+$/.test(found)) throw new Error("that has no token in it");
    login.set((await ask("ticket", { token: found })).ticket);
    tools.hidden = true;
    go();
  } catch (error) {
    logOut(error instanceof Error ? error.message : "");
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  void logIn(token.value);
  token.value = "";
});
byId("logout", HTMLElement).addEventListener("click", () => logOut(""));
main.addEventListener("change", ({ target }) => {
  const { steps, query } = here();
  if (target instanceof HTMLSelectElement || target instanceof HTMLInputElement)
    location.hash = address(steps, { ...query, [target.name]: target.value.trim() });
});
search.addEventListener("input", () => {
  const next = search.value.trim() ? address(["clusters"], { text: search.value.trim() }) : "#/";
  // One search is one step of the history, however many keys it takes.
  if (here().query.text) location.replace(next);
  else location.hash = next;
});
addEventListener("keydown", (event) => {
  if (event.key === "/" && !(event.target instanceof HTMLInputElement) && !tools.hidden) {
    event.preventDefault();
    search.select();
  } else if (event.key === "Enter" && event.target === search) {
    main.querySelector("a")?.focus();
    event.preventDefault();
  }
});
addEventListener("resize", () => {
  const holder = document.getElementById("map-holder");
  if (holder?.contains(map.board)) map.draw(holder);
});
addEventListener("hashchange", go);
// Another tab has logged in or out.
addEventListener("storage", go);
go();

// The pieces that several views have. A health always shows as a shape and a word, besides its colour.

import { encode } from "./api.js";
import { h } from "./dom.js";

/** @type {Health[]} */
export const HEALTHS = ["ready", "updating", "failing", "offline", "pending"];

/** @param {number} value @returns {string} */
export const digits = (value) => value.toLocaleString("en");

/** @param {number} value @param {string} noun @returns {string} */
export const count = (value, noun) => `${digits(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {string[]} steps @param {Query} query @returns {string} */
export const address = (steps, query = {}) => `#/${steps.map(encodeURIComponent).join("/")}${encode(query)}`;

/** @param {Health} health @returns {HTMLElement} */
export const mark = (health) => h("span", { class: `mark ${health}`, "aria-hidden": "true" });

/** @param {Health} health @param {string} word @returns {HTMLElement} */
export const state = (health, word) => h("span", { class: "state" }, mark(health), word);

/** @param {ClusterName} cluster @returns {HTMLElement} */
export const clusterLink = ({ namespace, name, displayName }) =>
  h("a", { href: address(["cluster", namespace, name]) }, displayName);

/** @param {string} namespace @param {string} name @returns {HTMLElement} */
export const bundleLink = (namespace, name) => h("a", { href: address(["bundle", namespace, name]) }, name);

/** It sets the text's direction apart, so that no message can turn its neighbours round. @param {string} text @returns {HTMLElement} */
export const message = (text) =>
  h(
    "bdi",
    { class: "message" },
    text.split(/`([^`]+)`/).map((part, place) => (place % 2 ? h("code", {}, part) : part)),
  );

/** @param {string} time @returns {Child} */
export function ago(time) {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  /** @type {[string, number][]} */
  const units = [
    ["d", 86400],
    ["h", 3600],
    ["m", 60],
  ];
  const [unit, size] = units.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return time && h("time", { datetime: time, title: time }, `${Math.floor(seconds / size)}${unit} ago`);
}

/** @param {string} id @param {string} title @param {Child} content @returns {Child} */
export const section = (id, title, content) => content && h("section", { id }, h("h2", {}, title), content);

/** Nothing if it has no rows. @param {string[]} heads @param {Child[][]} rows @returns {Child} */
export function table(heads, rows) {
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      heads.map((text) => h("th", { scope: "col" }, text)),
    ),
  );
  return (
    rows.length > 0 &&
    h(
      "table",
      {},
      head,
      h(
        "tbody",
        {},
        rows.map((cells) =>
          h(
            "tr",
            {},
            cells.map((cell) => h("td", {}, cell)),
          ),
        ),
      ),
    )
  );
}

/** @param {[string, Child][]} pairs @returns {HTMLElement} */
export const facts = (pairs) =>
  h(
    "dl",
    {},
    pairs.map(([title, text]) => text && [h("dt", {}, title), h("dd", {}, text)]),
  );

/** @param {string[]} lines @returns {Child} */
export const list = (lines) =>
  lines.length > 0 &&
  h(
    "ul",
    {},
    lines.map((line) => h("li", {}, message(line))),
  );

/** They are the map's legend too. @param {ClusterCounts} counts @param {Query} scope @returns {HTMLElement} */
export function tiles(counts, scope) {
  const each = HEALTHS.map((health) =>
    h(
      "a",
      { class: counts[health] ? "tile" : "tile none", href: address(["clusters"], { ...scope, health }) },
      h("b", {}, digits(counts[health])),
      " ",
      state(health, health),
    ),
  );
  return h("nav", { id: "tiles", "aria-label": "Clusters by health" }, each);
}

/** @param {string} label @param {StateCounts} counts @returns {HTMLElement} */
export function bar(label, counts) {
  const { desiredReady, ready, offline } = counts;
  const failing = counts.errApplied + counts.modified;
  const rest = desiredReady - ready - failing - counts.notReady - offline;
  /** @type {[string, number][]} */
  const shares = [
    ["ready", ready],
    ["not ready", counts.notReady],
    ["failing", failing],
    ["offline", offline],
    ["waiting", rest],
  ];
  const present = shares.filter(([, share]) => share > 0);
  const words = present.map(([word, share]) => `${digits(share)} ${word}`).join(", ") || "no clusters";
  const values = {
    "aria-valuemin": "0",
    "aria-valuemax": `${desiredReady}`,
    "aria-valuenow": `${ready}`,
    "aria-valuetext": words,
  };
  const strip = h(
    "div",
    { class: "bar", role: "progressbar", "aria-label": label, ...values },
    present.map(([word, share]) => h("span", { class: word.replace(" ", "-"), style: `flex-grow: ${share};` })),
  );
  return h("div", { class: "progress" }, strip, h("span", { class: "faint", "aria-hidden": "true" }, words));
}

/** @param {BundleLine} bundle @returns {HTMLElement} */
export function phase({ rollout, state: word, counts }) {
  if (rollout.phase === "Stalled" || rollout.phase === "RolledBack") return state("failing", rollout.phase);
  if (counts.errApplied > 0) return state("failing", "ErrApplied");
  if (rollout.phase && rollout.phase !== "Complete") return state("updating", rollout.phase);
  if (word === "Ready" || word === "Offline") return state(word === "Ready" ? "ready" : "offline", word);
  return state(
    counts.errApplied + counts.modified + counts.notReady > 0
      ? "failing"
      : counts.desiredReady
        ? "updating"
        : "pending",
    word,
  );
}

/** @param {BundleLine} bundle @returns {Child} */
export function partitions({ name, partitions, counts }) {
  const all = partitions.length > 0 ? partitions : [{ name: "All", summary: counts }];
  return h(
    "ol",
    { class: "partitions" },
    all.map((it) => it.summary && h("li", {}, message(it.name), bar(`${name}, ${it.name}`, it.summary))),
  );
}

/** The failures, and then the rest. @param {Causes} answer @param {Query} scope @returns {[Child, ...Child[]]} */
export function causes({ causes, moreCauses }, scope) {
  /** @param {Cause} cause @returns {Child[]} */
  const row = (cause) => [
    cause.clusters === 1 && cause.examples[0]
      ? clusterLink(cause.examples[0])
      : h(
          "a",
          { href: address(["clusters"], { namespace: cause.namespace, ...scope, cause: cause.id }) },
          count(cause.clusters, "cluster"),
        ),
    state(cause.health, cause.state),
    cause.bundles.slice(0, 3).join(", ") + (cause.bundles.length > 3 ? ` +${cause.bundles.length - 3}` : ""),
    message(cause.message),
  ];
  const heads = ["Where", "State", "Bundles", "Cause"];
  return [
    section("failures", "Failures, by cause", table(heads, causes.filter((it) => it.health === "failing").map(row))),
    section("waiting", "Offline or waiting", table(heads, causes.filter((it) => it.health !== "failing").map(row))),
    moreCauses > 0 &&
      h("p", { id: "more", class: "faint" }, `And ${count(moreCauses, "more cause")} on fewer clusters.`),
  ];
}

/** @param {ResourceLine} it @returns {HTMLElement} */
export const object = (it) => message(`${it.kind} ${it.namespace ? `${it.namespace}/` : ""}${it.name}`);

/** @param {EventLine[]} lines @returns {Child} */
export function events(lines) {
  const rows = [...lines]
    .reverse()
    .map((it) => [
      ago(it.last),
      it.warning ? state("failing", it.reason) : it.reason,
      it.actor,
      [message(it.message), it.count > 1 && ` (${it.count} times)`],
    ]);
  return section("events", "Events", table(["When", "What", "Who", "Detail"], rows));
}

/** Changing it sets a key of the address's query. @param {string} title @param {string} key @param {string} none @param {string[]} choices @param {Query} query @returns {HTMLElement} */
export function choice(title, key, none, choices, query) {
  const chosen = query[key] ?? "";
  const options = [...new Set(["", ...choices, chosen])].map((value) =>
    h("option", { value, selected: value === chosen && "" }, value || none),
  );
  return h("label", {}, `${title} `, h("select", { name: key }, options));
}

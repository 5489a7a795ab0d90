// One function for each kind of address. It asks the upstream, and returns what to show.

import { ask, Refusal } from "./api.js";
import { h } from "./dom.js";
import {
  address,
  ago,
  bar,
  bundleLink,
  causes,
  choice,
  clusterLink,
  count,
  digits,
  events,
  facts,
  list,
  message,
  object,
  partitions,
  phase,
  section,
  state,
  table,
  tiles,
} from "./parts.js";

const MAX_LISTED = 200;
const MAX_ROLLOUTS = 12;

/** @param {MapAnswer} map @param {Query} query @returns {Child} */
function mapSection(map, query) {
  const title = h(
    "div",
    { class: "title" },
    h("h2", {}, "Map"),
    choice("Group by", "label", "nothing", map.labels, query),
  );
  return map.healths && h("section", { id: "map" }, title, h("div", { id: "map-holder", "data-own": "" }));
}

/** @param {BundleLine[]} bundles @returns {Child} */
function bundleTable(bundles) {
  const rows = bundles
    .slice(0, MAX_LISTED)
    .map((it) => [
      bundleLink(it.namespace, it.name),
      it.namespace,
      `${it.version} ${it.commit.slice(0, 7)}`,
      phase(it),
      bar(it.name, it.counts),
    ]);
  const more =
    bundles.length > MAX_LISTED &&
    h("p", { class: "faint" }, `And ${digits(bundles.length - MAX_LISTED)} more, which search finds.`);
  return rows.length > 0 && [table(["Bundle", "Namespace", "Version", "State", "Clusters"], rows), more];
}

/** @param {Place} place @param {string} layout @returns {Promise<View>} */
async function fleet({ query, signal }, layout) {
  const { namespace, label } = query;
  const [status, map] = await Promise.all([
    ask("status", { query: { namespace }, signal }),
    ask("map", { query: { namespace, label, layout }, signal }),
  ]);
  const rolling = status.bundles.filter(({ rollout }) => rollout.phase && rollout.phase !== "Complete");
  const rollouts = rolling
    .slice(0, MAX_ROLLOUTS)
    .map((it) =>
      h(
        "article",
        {},
        h("h3", {}, bundleLink(it.namespace, it.name), ` version ${it.version} `, phase(it)),
        it.rollout.message && h("p", {}, message(it.rollout.message)),
        partitions(it),
      ),
    );
  const [failures, ...waiting] = causes(status, {});
  const needs = [
    ...(status.mirrorTrouble
      ? [["management cluster", state("failing", "NotFollowed"), message(status.mirrorTrouble)]]
      : []),
    ...(status.waitingRegistrations > 0
      ? [
          [
            count(status.waitingRegistrations, "enrolment"),
            state("pending", "Unapproved"),
            message("see `kubectl get clusterregistrations -l pinnace/reason`, then `pinnace approve`"),
          ],
        ]
      : []),
    ...(status.clustersWithOrphans > 0
      ? [
          [
            count(status.clustersWithOrphans, "cluster"),
            state("pending", "Orphans"),
            message("see `pinnace orphans list`"),
          ],
        ]
      : []),
    ...status.gitRepos
      .filter((it) => it.failing)
      .map((it) => [`GitRepo ${it.name}`, state("failing", it.state), message(it.message)]),
    ...status.bundles
      .filter((it) => it.remark && it.state !== "RolledBack")
      .map((it) => [bundleLink(it.namespace, it.name), state("pending", it.state), message(it.remark)]),
  ];
  const content = [
    h(
      "div",
      { id: "top", class: "title" },
      h("h1", {}, count(status.clusters.total, "cluster")),
      status.namespaces.length > 1 && choice("Namespace", "namespace", "all", status.namespaces, query),
    ),
    tiles(status.clusters, { namespace }),
    status.clusters.total === 0 &&
      h(
        "p",
        { id: "empty" },
        "No cluster has enrolled yet. ",
        h("code", {}, "pinnace token create NAME"),
        " prints what an agent needs.",
      ),
    section("needs", "Needs you", table(["What", "State", "Why"], needs.slice(0, MAX_LISTED))),
    failures,
    section(
      "rollouts",
      "Rollouts",
      rollouts.length > 0 && [
        rollouts,
        rolling.length > MAX_ROLLOUTS && h("p", { class: "faint" }, "There are more among the bundles below."),
      ],
    ),
    mapSection(map, query),
    waiting,
    section("bundles", "Bundles", bundleTable(status.bundles)),
  ];
  return { title: "Fleet", content, map };
}

/** @param {Explanation} explanation @returns {Child} */
function targets({ entries }) {
  const words = () => ({
    applies: state("ready", "applies"),
    vetoes: state("failing", "vetoes"),
    unused: "unused",
    misses: "no match",
  });
  const rows = entries.map((it) => [
    it.nearMiss ? state("failing", "near miss") : it.part ? words()[it.part] : count(it.applies ?? 0, "cluster"),
    message(it.title),
    message(it.criteria),
    message(it.why),
  ]);
  return section("targets", "Targets, in their order", table(["Effect", "Entry", "Criteria", "Why"], rows));
}

/** @param {Place} place @param {string} layout @returns {Promise<View>} */
async function bundle({ steps: [, namespace = "", name = ""], query, signal }, layout) {
  const scope = { namespace, bundle: name };
  const [it, map] = await Promise.all([
    ask("status/bundles", { about: [namespace, name], signal }),
    ask("map", { query: { ...scope, label: query.label, layout }, signal }),
  ]);
  const resources = it.resources.map((line) => [
    object(line),
    line.state,
    count(line.clusters ?? 0, "cluster"),
    [line.example && [clusterLink(line.example), ": "], message(line.message)],
  ]);
  const versions = [...it.versions]
    .reverse()
    .map((version) => [`${version.number}`, ago(version.created), version.commit?.slice(0, 7), version.outcome]);
  const content = [
    h("h1", { id: "top" }, `Bundle ${name} `, phase(it)),
    facts([
      ["Namespace", namespace],
      ["From", it.source],
      ["Paused", it.paused && "new versions are held back"],
      ["Note", it.remark && it.state !== "RolledBack" && message(it.remark)],
      ["Targets", h("a", { href: address(["explain", namespace, name]) }, "Why these clusters?")],
    ]),
    tiles(it.clusters, scope),
    section("rollouts", `Rollout of version ${it.version}`, [
      it.rollout.message && h("p", {}, message(it.rollout.message)),
      partitions(it),
    ]),
    causes(it, scope),
    section("resources", "Resources that are not ready", table(["Object", "State", "Where", "For example"], resources)),
    section("warnings", "Warnings", list(it.warnings)),
    mapSection(map, query),
    section("versions", "Versions", table(["Number", "From", "Commit", "Outcome"], versions)),
    events(it.events),
  ];
  return { title: name, content, map };
}

/** @param {DeploymentLine} it @returns {Child} */
function details(it) {
  const lines = [
    ...it.resources.map((line) => [object(line), ` is ${line.state}: `, message(line.message)]),
    ...it.warnings.map(message),
  ];
  const isTold = ["NotReady", "Modified"].includes(it.state) && it.resources.length > 0;
  return [
    !isTold && message(it.message),
    lines.length > 0 &&
      h(
        "ul",
        {},
        lines.map((line) => h("li", {}, line)),
      ),
  ];
}

/** @param {Place} place @returns {Promise<View>} */
async function cluster({ steps: [, namespace = "", name = ""], signal }) {
  const it = await ask("status/clusters", { about: [namespace, name], signal });
  const rows = it.deployments.map((line) => [
    bundleLink(line.bundleNamespace, line.bundle),
    state(line.health, line.state),
    `${line.resourceCounts.ready}/${line.resourceCounts.desiredReady}`,
    details(line),
    h(
      "a",
      {
        href: address(["explain", line.bundleNamespace, line.bundle], { cluster: `${namespace}/${it.name}` }),
        "aria-label": `Why ${line.bundle}?`,
      },
      "Why?",
    ),
  ]);
  const labels = Object.entries(it.labels).map(([key, value]) =>
    h("a", { class: "chip", href: address(["clusters"], { text: `${key}=${value}` }) }, `${key}=${value}`),
  );
  const content = [
    h("h1", { id: "top" }, `Cluster ${it.displayName} `, state(it.health, it.state)),
    facts([
      ["Name", it.displayName !== it.name && it.name],
      ["Namespace", namespace],
      ["Why", !it.bundle && it.message],
      ["Last seen", ago(it.lastSeen)],
      ["Agent", [it.agentVersion, it.upgradeObstacle].filter(Boolean).join("; ")],
      ["Nodes ready", it.nodes],
      ["Labels", labels.length > 0 && h("div", { class: "chips" }, labels)],
      ["Groups", it.groups.join(", ")],
      ["Paused", it.paused && "new versions are held back"],
      ["Orphans", it.orphans.length > 0 && message(it.orphans.join(", "))],
    ]),
    section(
      "bundles",
      "Bundles",
      table(["Bundle", "State", "Objects ready", "Detail", "Targets"], rows) || h("p", {}, "It has none."),
    ),
    section(
      "kept",
      "Kept in place of being deleted",
      table(
        ["Object", "Why"],
        it.kept.map((line) => [object(line), message(line.message)]),
      ),
    ),
    events(it.events),
  ];
  return { title: it.displayName, content };
}

/** @param {Place} place @returns {Promise<View>} */
async function explain({ steps: [, namespace = "", name = ""], query, signal }) {
  const it = await ask("explain", { about: [namespace, name], query: { cluster: query.cluster }, signal }).catch(
    /** A slip in the cluster's name must leave its field in place. @param {unknown} error @returns {Explanation} */
    (error) => {
      if (!(error instanceof Refusal) || !query.cluster || ![404, 409].includes(error.status)) throw error;
      return {
        summary: error.message,
        remarks: [],
        entries: [],
        deployment: null,
        waitsFor: [],
        options: [],
        wiring: [],
      };
    },
  );
  const options = it.options.map(({ path, value, origin }) => [
    message(path),
    message(JSON.stringify(value)),
    message(origin),
  ]);
  const content = [
    h("h1", { id: "top" }, "Why ", bundleLink(namespace, name), "?"),
    h("p", { id: "summary" }, message(it.summary)),
    h("div", { id: "remarks" }, list(it.remarks)),
    h(
      "label",
      { id: "which" },
      "For one cluster ",
      h("input", { name: "cluster", value: query.cluster ?? "", placeholder: "its name, then Enter", size: "36" }),
    ),
    targets(it),
    section(
      "deployment",
      "Deployment",
      it.deployment && h("p", {}, state(it.deployment.health, it.deployment.state), " ", details(it.deployment)),
    ),
    section("waits", "It waits, since", list(it.waitsFor)),
    section(
      "wiring",
      "Imports and exports",
      table(
        ["Name", "From", "To", "Note"],
        it.wiring.map(({ direction, name, from, to, note }) =>
          [`${direction} ${name}`, from, to.join("; "), note].map((text) => message(text)),
        ),
      ),
    ),
    section(
      "options",
      "Options",
      options.length > 0 && [
        table(["Option", "Value", "From"], options),
        h("p", { class: "faint" }, "An admin sees the values with pinnace explain."),
      ],
    ),
  ];
  return { title: `Why ${name}?`, content };
}

/** @param {Place} place @returns {Promise<View>} */
async function clusters({ query, signal }) {
  const words = (query.text ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const [found, status] = await Promise.all([
    ask("clusters", { query: { ...query, limit: `${MAX_LISTED}` }, signal }),
    words.length > 0 && ask("status", { signal }),
  ]);
  const bundles = status ? status.bundles.filter(({ name }) => words.every((word) => name.includes(word))) : [];
  const rows = found.clusters.map((it) => [
    clusterLink(it),
    it.namespace,
    state(it.health, it.state),
    it.bundle,
    message(it.message),
  ]);
  const which = [
    query.health && `that are ${query.health}`,
    query.cause && "with this cause",
    query.bundle && `of bundle ${query.bundle}`,
    query.text && `for “${query.text}”`,
  ];
  const title = [count(found.total, "cluster"), ...which.filter(Boolean)].join(" ");
  const more =
    found.total > rows.length &&
    h(
      "p",
      { id: "more", class: "faint" },
      `These are the first ${rows.length}, the worst first. pinnace status lists all.`,
    );
  return {
    title,
    content: [
      h("h1", { id: "top" }, title),
      section("bundles", "Bundles", bundleTable(bundles)),
      section("found", "Clusters", table(["Cluster", "Namespace", "State", "Bundle", "Why"], rows)),
      more,
    ],
  };
}

/** `layout` names the map that the page has. @param {Place} place @param {string} layout @returns {Promise<View>} */
export function view(place, layout) {
  return (new Map(Object.entries({ bundle, cluster, clusters, explain })).get(place.steps[0] ?? "") ?? fleet)(
    place,
    layout,
  );
}

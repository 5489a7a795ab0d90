// The fleet map. A small fleet is links with names. A large one is drawn, and is one stop for the keyboard.

import { fill, h } from "./dom.js";
import { address, digits, HEALTHS, mark } from "./parts.js";

const MOST_NAMED = 120;
const KEYS =
  "Arrow keys move, Page Up and Page Down change group, N goes to the next that is not ready, and Enter opens.";

/** @typedef {{title: string, clusters: [string, string, string?][], start: number}} Group */

/** @type {Record<string, Health>} */
const BY_LETTER = Object.fromEntries(HEALTHS.map((health) => [health[0], health]));

/** Each is the shape that the style sheet gives its mark, in a square of side one. @type {Record<Health, (pen: CanvasRenderingContext2D) => void>} */
const SHAPES = {
  ready: (pen) => pen.fill(new Path2D("M.2 .5a.3 .3 0 1 0 .6 0a.3 .3 0 1 0 -.6 0")),
  updating: (pen) => pen.fill(new Path2D("M.5 .05L1 .95H0z")),
  failing: (pen) =>
    pen.fill(new Path2D("M.22 0L.5 .28L.78 0L1 .22L.72 .5L1 .78L.78 1L.5 .72L.22 1L0 .78L.28 .5L0 .22z")),
  offline: (pen) => pen.fill(new Path2D("M.05 .05H.95V.95H.05zM.22 .22H.78V.78H.22z"), "evenodd"),
  pending: (pen) => pen.fillRect(0.05, 0.38, 0.9, 0.24),
};

export class FleetMap {
  layout = "";
  /** @type {Group[]} */
  groups = [];
  healths = "";
  /** As it is drawn, with what that was drawn for. */
  drawn = { healths: "", key: "" };
  /** @type {{group: Group, canvas: HTMLCanvasElement, columns: number}[]} */
  sheets = [];
  pitch = 0;
  at = 0;
  readout = h("p", { id: "readout", "aria-live": "polite" }, KEYS);
  cursor = h("span", { class: "cursor", hidden: "" });
  board = h("div", { class: "board", tabindex: "0", role: "application", "aria-label": `Map of clusters. ${KEYS}` });

  constructor() {
    this.board.addEventListener("keydown", (event) => this.press(event));
    this.board.addEventListener("focus", () => this.board.matches(":focus-visible") && this.point(this.at, true));
    this.board.addEventListener("pointermove", (event) => this.hover(event));
    this.board.addEventListener("click", (event) => this.hover(event) && this.open());
  }

  /** @param {Element} holder @param {MapAnswer} answer @returns {void} */
  show(holder, { layout, groups, healths }) {
    let end = 0;
    this.groups =
      groups?.map((group) => {
        end += group.clusters.length;
        return { ...group, start: end - group.clusters.length };
      }) ?? this.groups;
    [this.layout, this.healths] = [layout, healths];
    if (healths.length > MOST_NAMED) {
      this.draw(holder);
    } else {
      if (holder.contains(this.board)) holder.replaceChildren();
      fill(
        holder,
        h(
          "div",
          { class: "board" },
          this.groups.map((group) => this.named(group)),
        ),
      );
    }
  }

  /** @param {number} index @returns {Health} */
  health(index) {
    return BY_LETTER[this.healths.charAt(index)] ?? "pending";
  }

  /** @param {Group} group @returns {Child} */
  caption({ title, clusters, start }) {
    const own = this.healths.slice(start, start + clusters.length);
    const counts = HEALTHS.map((health) => {
      const number = own.split(health.charAt(0)).length - 1;
      return number > 0 && h("span", { class: "state faint" }, mark(health), `${digits(number)} ${health}`);
    });
    return [h("h3", {}, title), counts];
  }

  /** @param {Group} group @returns {HTMLElement} */
  named(group) {
    const links = group.clusters.map(([namespace, name, alias], place) => {
      const health = this.health(group.start + place);
      return h(
        "a",
        {
          class: `chip ${health}`,
          href: address(["cluster", namespace, name]),
          "aria-label": `${alias ?? name}, ${health}`,
        },
        mark(health),
        alias ?? name,
      );
    });
    return h("figure", {}, h("figcaption", {}, this.caption(group)), h("div", { class: "chips" }, links));
  }

  /** @param {number} width @returns {void} */
  arrange(width) {
    const total = this.healths.length;
    this.pitch = total > 6000 ? 8 : total > 1500 ? 12 : 18;
    const abreast = Math.max(
      1,
      Math.min(this.groups.length, Math.floor(width / (total / this.groups.length > 1500 ? 560 : 270))),
    );
    const room = (width - 24 * (abreast - 1)) / abreast;
    this.sheets = this.groups.map((group) => {
      const columns = Math.max(1, Math.floor(room / this.pitch));
      const [across, down] = [columns * this.pitch, Math.ceil(group.clusters.length / columns) * this.pitch];
      const size = {
        width: `${Math.round(across * devicePixelRatio)}`,
        height: `${Math.round(down * devicePixelRatio)}`,
      };
      return { group, columns, canvas: h("canvas", { ...size, style: `width: ${across}px; height: ${down}px;` }) };
    });
    const figures = this.sheets.map(({ canvas }) =>
      h(
        "figure",
        { style: `width: ${Math.floor(room)}px;` },
        h("figcaption", {}),
        h("div", { class: "sheet" }, canvas),
      ),
    );
    this.board.replaceChildren(...figures);
  }

  /** Only the clusters that have changed are drawn again. @param {Element} holder @returns {void} */
  draw(holder) {
    if (!holder.contains(this.board)) holder.replaceChildren(this.readout, this.board);
    const style = getComputedStyle(holder);
    const colours = Object.fromEntries(HEALTHS.map((health) => [health, style.getPropertyValue(`--${health}`)]));
    const key = [this.layout, holder.clientWidth, devicePixelRatio, colours.ready].join();
    if (key !== this.drawn.key) {
      this.arrange(holder.clientWidth);
      this.drawn = { healths: "", key };
    }
    const [step, gap] = [this.pitch * devicePixelRatio, Math.ceil(this.pitch / 7) * devicePixelRatio];
    const stamps = Object.fromEntries(
      HEALTHS.map((health) => {
        const stamp = h("canvas", { width: `${Math.ceil(step)}`, height: `${Math.ceil(step)}` });
        const pen = stamp.getContext("2d");
        if (pen) {
          pen.fillStyle = colours[health] ?? "";
          pen.setTransform(step - gap, 0, 0, step - gap, gap / 2, gap / 2);
          SHAPES[health](pen);
        }
        return [health, pen?.createPattern(stamp, "repeat")];
      }),
    );
    for (const { group, canvas, columns } of this.sheets) {
      const pen = canvas.getContext("2d");
      const caption = canvas.closest("figure")?.firstElementChild;
      if (!pen || !caption) continue;
      fill(caption, this.caption(group));
      pen.setTransform(step / Math.ceil(step), 0, 0, step / Math.ceil(step), 0, 0);
      // Neighbours in a row that have the same new health are one stroke.
      for (let place = 0, run = 1; place < group.clusters.length; place += run) {
        const index = group.start + place;
        const most = Math.min(columns - (place % columns), group.clusters.length - place);
        run = 1;
        if (this.healths[index] === this.drawn.healths[index]) continue;
        while (run < most && this.healths[index + run] === this.healths[index]) run += 1;
        const side = Math.ceil(step);
        const [x, y] = [(place % columns) * side, Math.floor(place / columns) * side];
        pen.clearRect(x, y, run * side, side);
        pen.fillStyle = stamps[this.health(index)] ?? "";
        pen.fillRect(x, y, run * side, side);
      }
    }
    this.drawn.healths = this.healths;
    if (!this.cursor.hidden) this.point(this.at, false);
  }

  /** @returns {number} The place among the sheets of the one that the cursor is on. */
  sheetAt() {
    return this.sheets.findLastIndex(({ group }) => group.start <= this.at);
  }

  /** @param {number} index @param {boolean} scrolls @returns {void} */
  point(index, scrolls) {
    this.at = Math.max(0, Math.min(index, this.healths.length - 1));
    const sheet = this.sheets[this.sheetAt()];
    const cluster = sheet?.group.clusters[this.at - sheet.group.start];
    if (!sheet || !cluster) return;
    const [place, health] = [this.at - sheet.group.start, this.health(this.at)];
    sheet.canvas.after(this.cursor);
    this.cursor.hidden = false;
    this.cursor.style.cssText = `left: ${(place % sheet.columns) * this.pitch}px; top: ${Math.floor(place / sheet.columns) * this.pitch}px; width: ${this.pitch}px; height: ${this.pitch}px;`;
    fill(this.readout, [
      mark(health),
      h("b", {}, cluster[2] ?? cluster[1]),
      ` is ${health}, in ${sheet.group.title}`,
      scrolls && h("span", { class: "faint", "aria-hidden": "true" }, ` · ${KEYS}`),
    ]);
    if (scrolls) this.cursor.scrollIntoView({ block: "nearest" });
  }

  /** @returns {void} */
  open() {
    const group = this.sheets[this.sheetAt()]?.group;
    const cluster = group?.clusters[this.at - group.start];
    if (cluster) location.hash = address(["cluster", cluster[0], cluster[1]]);
  }

  /** @param {MouseEvent} event @returns {boolean} Whether it is over a cluster. */
  hover({ target, offsetX, offsetY }) {
    const sheet = this.sheets.find(({ canvas }) => canvas === target);
    const place = Math.floor(offsetY / this.pitch) * (sheet?.columns ?? 0) + Math.floor(offsetX / this.pitch);
    if (!sheet || place >= sheet.group.clusters.length) return false;
    this.point(sheet.group.start + place, false);
    return true;
  }

  /** @param {KeyboardEvent} event @returns {void} */
  press(event) {
    const [at, place] = [this.at, this.sheetAt()];
    const columns = this.sheets[place]?.columns ?? 1;
    const next = (this.healths.slice(at + 1) + this.healths.slice(0, at + 1)).search(/[^r]/);
    /** @type {Record<string, number>} */
    const moves = {
      ArrowLeft: at - 1,
      ArrowRight: at + 1,
      ArrowUp: at - columns,
      ArrowDown: at + columns,
      PageUp: this.sheets[place - 1]?.group.start ?? 0,
      PageDown: this.sheets[place + 1]?.group.start ?? at,
      Home: 0,
      End: this.healths.length,
      n: next < 0 ? at : (at + 1 + next) % this.healths.length,
      Enter: at,
    };
    const to = moves[event.key === "N" ? "n" : event.key];
    if (to === undefined || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (event.key === "Enter") this.open();
    else this.point(to, true);
  }
}

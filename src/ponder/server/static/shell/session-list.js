// The user's chats, latest first.

import { api } from "../base/api.js";
import { fill, h } from "../base/dom.js";
import { daysAgo } from "../base/format.js";
import { paced } from "../base/pacing.js";
import { whenStale } from "./frame.js";
import { currentPlace, link } from "./places.js";

const PAGE = 100;
const EVERY = 30_000;
const AGES = [
  [0, "Today"],
  [1, "Yesterday"],
  [7, "Last 7 days"],
  [30, "Last 30 days"],
  [Infinity, "Earlier"],
];

export class SessionList {
  #sessions = null;
  #more = false;
  #pages = 1;
  #list = h("nav.session-list", { "aria-label": "Chats" });
  #search = h("input.input", { type: "search", placeholder: "Search chats", "aria-label": "Search chats" });
  element = h("div.sessions", this.#search, this.#list);

  // A failure keeps the list as it is; the banner says what is wrong.
  refresh = paced(
    () => this.#load().catch(() => {}),
    () => 200,
  );

  constructor() {
    this.#search.addEventListener("input", () => {
      this.draw();
      if (this.#more) this.refresh();
    });
    this.loaded = this.#load().catch(() => {});
    whenStale(this.refresh);
    setInterval(() => document.hidden || this.refresh(), EVERY);
  }

  titleOf(id) {
    return this.#sessions?.find((session) => session.id === id)?.title;
  }

  draw() {
    if (!this.#sessions) return;
    const { view, id } = currentPlace();
    const query = this.#search.value.trim().toLowerCase();
    const found = this.#sessions.filter((session) => (session.title ?? "").toLowerCase().includes(query));
    const groups = Map.groupBy(found, (session) => AGES.find(([days]) => daysAgo(session.updated) <= days)[1]);
    const older = () => {
      this.#pages += 1;
      this.refresh();
    };
    fill(
      this.#list,
      [...groups].map(([age, sessions]) => [h("h2", age), sessions.map((each) => row(each, view === "chat" && id))]),
      !found.length && h("p.muted", query ? "No chat has that in its title." : "Your chats will be listed here."),
      this.#more && h("button.row.muted", { onclick: older, "data-key": "older" }, "Show older chats"),
    );
  }

  /** A search looks through every chat. */
  async #load() {
    const sessions = [];
    let page = { more: true };
    while (page.more && (this.#search.value || sessions.length < this.#pages * PAGE)) {
      const before = sessions.length ? `&before=${sessions.at(-1).updated}` : "";
      page = await api.get(`sessions?used=true&limit=${PAGE}${before}`);
      sessions.push(...page.sessions);
    }
    this.#sessions = sessions;
    this.#more = page.more;
    this.draw();
  }
}

function row({ id, title, running }, current) {
  return h(
    "a.row",
    { href: link("chat", id), title, "aria-current": id === current ? "page" : null, "data-key": `chat:${id}` },
    h("span.cut", title ?? "Untitled"),
    running && h("span.pulse", { role: "img", "aria-label": "answering" }),
  );
}

// A list beside the detail of one of its entries. A phone shows one of the two at a time.

import { ApiError } from "../base/api.js";
import { reachable } from "../base/connection.js";
import { fill, h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { failure } from "./frame.js";
import { link } from "./places.js";

export class Split {
  #detail = h("div.detail.scrolls");
  #back;
  #visit;

  constructor(view, label, ...list) {
    this.#back = h("a.back.narrow-only", { href: link(view) }, icon("back"), label);
    this.element = h("div.split", h("nav.entries", { "aria-label": label }, list), this.#detail);
  }

  /** Shows what `load` resolves to, unless another entry has been opened meanwhile. */
  async open(id, load) {
    const visit = (this.#visit = {});
    const content = await load().catch((error) => {
      if (!(error instanceof ApiError)) throw error;
      const again = () => visit === this.#visit && this.element.isConnected && this.open(id, load);
      if (error.status === 0) reachable().then(again);
      return failure(error, again);
    });
    if (visit !== this.#visit) return;
    this.element.classList.toggle("opened", Boolean(id));
    fill(this.#detail, h("div.page", id && this.#back, content));
    this.#detail.scrollTop = this.element.scrollTop = 0;
  }
}

export function entry(view, id, current, ...content) {
  return h(
    "a.entry",
    { href: link(view, id), "aria-current": id === current ? "page" : null, "data-key": `entry:${id}` },
    content,
  );
}

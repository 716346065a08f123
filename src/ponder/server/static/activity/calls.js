// The latest calls. Each opens its receipt.

import { api } from "../base/api.js";
import { h, reconcile } from "../base/dom.js";
import { capital, dollars, duration, when } from "../base/format.js";
import { badge } from "../parts/level.js";
import { openReceipt } from "../parts/receipt.js";

const PAGE = 50;
const MOST = 1000;

export class Calls {
  #session;
  #nameOf;
  #none;
  #limit = PAGE;
  #list = h("div.card.calls");
  #older = h("button.button", { onclick: () => this.#showOlder() }, "Show older calls");

  /** With `nameOf`, each call names its conversation. `none` stands in for an empty list. */
  constructor(session, nameOf, none) {
    this.#session = session;
    this.#nameOf = nameOf;
    this.#none = none;
    this.element = h("div.stack", this.#list, none, this.#older);
  }

  async refresh() {
    const limit = this.#limit;
    const { receipts } = await api.get(
      `receipts?${new URLSearchParams({ limit, ...(this.#session && { session: this.#session }) })}`,
    );
    if (limit !== this.#limit) return;
    this.#list.hidden = !receipts.length;
    this.#none.hidden = receipts.length > 0;
    this.#older.hidden = receipts.length < limit || limit === MOST;
    const named = receipts.map((receipt) => ({ receipt, name: receipt.session && this.#nameOf?.(receipt.session) }));
    reconcile(this.#list, named, ({ receipt, name }) => receipt.id + name, call);
  }

  #showOlder() {
    this.#limit = Math.min(2 * this.#limit, MOST);
    return this.refresh();
  }
}

function call({ receipt, name }) {
  const { id, model, agent, purpose, outcome, attempts, seconds, cost } = receipt;
  const remarks = [when(receipt.created), name, agent, purpose].filter(Boolean).join(" · ");
  const spent = [seconds != null && duration(seconds), cost != null && dollars(cost)].filter(Boolean).join(" · ");
  const flag = outcome !== "ok" ? capital(outcome) : attempts > 1 && `${attempts} attempts`;
  return h(
    "button.call",
    { "aria-haspopup": "dialog", "data-key": id, onclick: () => openReceipt(receipt) },
    h("span.what", h("span.cut", model), h("small.cut", remarks)),
    h(
      "span.got",
      badge(receipt.badge, receipt.status, receipt.applied),
      flag && h("small.flag", { "data-tone": outcome === "error" ? "bad" : "warn" }, flag),
    ),
    h("span.spent", h("span", receipt.tokens), h("small", spent)),
  );
}

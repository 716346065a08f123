// A reply's thinking: open with a live tail while it lasts, and folded once the answer starts.

import { fill, h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { perFrame } from "../base/pacing.js";

// Live text is kept in blocks of about this size, so that a new word lays out one block and not all of them.
const BLOCK = 3000;

export class Thinking {
  #unwritten = "";
  #chosen = false;
  #label = h("span.label");
  #remark = h("small");
  #text = h("div.thought", { dir: "auto" });
  #mark = h("p.mark", { hidden: true }, "(truncated by the server)");
  #summary = h("summary", { onclick: () => (this.#chosen = true) }, icon("chevron"), this.#label, this.#remark);
  element = h(
    "details.thinking",
    { hidden: true },
    this.#summary,
    h("div.thinking-body", { tabindex: 0 }, h("div", this.#text, this.#mark)),
  );

  /** `thinking` is the server's view of it, or null. */
  show(thinking, live) {
    this.#unwritten = "";
    this.element.hidden = !thinking;
    if (!thinking) return;
    this.#mark.hidden = !thinking.truncated;
    this.#remark.textContent = thinking.hidden ? "hidden by the provider" : thinking.truncated ? "truncated" : "";
    this.#text.classList.toggle("placeholder", thinking.hidden);
    fill(this.#text, h("div", thinking.text.trimStart()));
    this.#setLive(live);
  }

  append(text, live) {
    if (this.element.hidden) this.show({ text: "", truncated: false, hidden: false }, live);
    this.#unwritten += text;
    this.#write();
  }

  end() {
    this.#setLive(false);
  }

  #setLive(live) {
    this.#label.textContent = live ? "Thinking…" : "Thinking";
    this.element.classList.toggle("live", live);
    if (!this.#chosen) this.element.open = live;
  }

  #write = perFrame(() => {
    if (!this.#unwritten) return;
    const block = this.#text.lastChild;
    const text = block.textContent ? block.textContent + this.#unwritten : this.#unwritten.trimStart();
    this.#unwritten = "";
    const cut = text.length < BLOCK ? -1 : breakIn(text);
    block.textContent = cut > 0 ? text.slice(0, cut) : text;
    if (cut > 0) this.#text.append(h("div", text.slice(cut)));
  });
}

/** After the last line break; in a text that goes on and on without one, after the last space. */
function breakIn(text) {
  return text.lastIndexOf("\n") + 1 || (text.length > 2 * BLOCK ? text.lastIndexOf(" ") + 1 : -1);
}

// A model's reply: repairs, thinking, the answer, and the proof of its level.

import { announce, fill, h } from "../base/dom.js";
import { capital, duration, shortModel } from "../base/format.js";
import { icon, iconButton } from "../base/icons.js";
import { pickEffort } from "../parts/effort-picker.js";
import { badge } from "../parts/level.js";
import { openReceipt } from "../parts/receipt.js";
import { copyAndSay } from "../parts/toast.js";
import { Prose } from "./prose.js";
import { Thinking } from "./thinking.js";

const MOST_SPOKEN = 3000;

export class Reply {
  #session;
  #message;
  #meta = h("div.meta");
  #thinking = new Thinking();
  #prose = new Prose();
  #dots = h("div.dots", { "aria-hidden": true }, h("i"), h("i"), h("i"));
  #ending = h("div.ending");
  #footer = h("footer");
  element = h(
    "article.reply",
    { "aria-label": "Reply" },
    this.#meta,
    this.#thinking.element,
    this.#prose.element,
    this.#dots,
    this.#ending,
    this.#footer,
  );

  constructor(message, session) {
    this.turn = message.turn;
    this.#session = session;
    this.drawn = this.#show(message);
  }

  get running() {
    return this.#message.status === "running";
  }

  get waitingHeader() {
    const { text, header } = this.#message;
    return this.running && !text && header?.state === "thinking" ? header : undefined;
  }

  /** The finals are passed over: the `message` that follows them holds the same. */
  apply(name, data) {
    if (name === "message") return this.#show(data).then(() => this.running || this.#speak());
    if (name === "thinking" && data.state === "delta") return this.#thinking.append(data.text, !this.#message.text);
    if (name === "chat" && data.state === "delta") return this.#write(data.text);
    if (name === "engine_meta") this.#meta.append(line(data));
    else if (name === "agent" && data.phase === "start") this.#message.header = data.header;
    else return;
    this.#message.badge = data.badge;
    this.#drawFooter();
  }

  catchUp() {
    return this.#prose.catchUp();
  }

  #write(text) {
    if (!this.#message.text) this.#thinking.end();
    this.#message.text += text;
    this.#dots.hidden = true;
    return this.#prose.show(this.#message.text, false);
  }

  async #show(message) {
    this.#message = message;
    const { running } = this;
    this.#dots.hidden = !running || Boolean(message.text);
    fill(this.#meta, message.meta.map(line));
    this.#thinking.show(message.thinking, running && !message.text);
    if (running) this.#drawFooter();
    await this.#prose.show(message.text, !running);
    if (this.#message !== message) return;
    this.element.ariaBusy = running;
    fill(this.#ending, ending(message));
    this.#drawFooter();
  }

  #drawFooter() {
    const { badge: words, header, receipt, tokens, text } = this.#message;
    const level = words && badge(words, header?.state, receipt?.applied);
    if (this.running) return fill(this.#footer, level && h("span.proof", level));
    const details = receipt && [shortModel(receipt.model), receipt.seconds != null && duration(receipt.seconds)];
    const open = { title: "Show the receipt", "aria-haspopup": "dialog", onclick: () => openReceipt(receipt) };
    const again = { class: "icon-button again" };
    fill(
      this.#footer,
      receipt &&
        h(
          "button.proof",
          open,
          level,
          h("span.tokens", tokens),
          h("span.cut.wide-only", details.filter(Boolean).join(" · ")),
        ),
      h(
        "div.actions",
        text && iconButton("copy", "Copy the reply", () => copyAndSay(text)),
        iconButton("retry", "Retry", () => this.#session.retry(), again),
        iconButton("levels", "Retry at another level", (event) => this.#pickRetry(event.currentTarget), {
          ...again,
          "aria-haspopup": "menu",
        }),
      ),
    );
  }

  async #pickRetry(anchor) {
    const session = this.#session;
    const picker = await session.picker();
    const options = picker.options.filter(({ value }) => value !== "inherit");
    const selected = this.#message.receipt?.requested ?? null;
    pickEffort(
      anchor,
      { ...picker, options },
      { title: "Retry at another level", selected, act: (effort) => session.retry(effort) },
    );
  }

  #speak() {
    const answer = this.#prose.element.textContent.slice(0, MOST_SPOKEN);
    announce([answer, this.#ending.textContent, this.#message.badge].filter(Boolean).join(". "));
  }
}

const line = ({ text }) => h("p", icon("repair"), h("span", capital(text)));

function ending({ status, error, text }) {
  if (error) return h("p.callout", { "data-tone": "bad" }, error.message);
  if (status === "cancelled") return h("p.muted", "Stopped");
  return status === "done" && !text.trim() && h("p.muted", "The model wrote no answer.");
}

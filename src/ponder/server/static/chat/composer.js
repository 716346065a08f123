// Where a message is written. The draft is stored until the server has taken it.

import { isAway } from "../base/connection.js";
import { announce, fill, h } from "../base/dom.js";
import { icon, iconButton } from "../base/icons.js";
import { browser } from "../base/remembered.js";
import { pickEffort } from "../parts/effort-picker.js";
import { meter } from "../parts/level.js";
import { toast } from "../parts/toast.js";
import { Attachments, upload } from "./attachments.js";
import { Completion } from "./completion.js";

// More than the box shows before it scrolls.
const MEASURED_CHARS = 3000;

const onTouch = () => matchMedia("(pointer: coarse)").matches;
const newTurnId = () =>
  `turn_${crypto.getRandomValues(new BigUint64Array(2)).reduce((id, part) => id + part.toString(16), "")}`;

export class Composer {
  #session;
  #slot;
  #after;
  #running = false;
  #unconfirmed = null;
  #input = h("textarea", {
    rows: 1,
    dir: "auto",
    placeholder: "Write a message, or / for commands",
    "aria-label": "Message",
    oninput: () => this.#edited(),
    onkeydown: (event) => this.#pressed(event),
    onpaste: (event) => this.#pasted(event),
  });
  #sizer = h("div.sizer", this.#input);
  #completion = new Completion(this.#input, (text) => this.#write(text));
  #files = new Attachments(() => this.#drawButtons());
  #chooser = h("input", { type: "file", multiple: true, hidden: true, onchange: () => this.#chosen() });
  #device = h("button.chip.device", { "aria-haspopup": "menu", onclick: () => this.#pickDeviceEffort() });
  #send = iconButton("send", "Send", () => this.#submit(), { class: "icon-button go" });
  #stop = iconButton("stop", "Stop", () => this.#halt(), { class: "icon-button go", hidden: true });
  #notice = h("div.notice", { hidden: true });
  #tools = h(
    "div.tools",
    iconButton("attach", "Attach files", () => this.#chooser.click()),
    this.#chooser,
    this.#device,
    this.#send,
    this.#stop,
  );
  element = h(
    "div.composer",
    this.#notice,
    h("div.box", this.#completion.element, this.#files.element, this.#sizer, this.#tools),
  );

  /** `after` says what follows a `turn`, and each action that a command can ask for. */
  constructor(session, me, signal, after) {
    this.#session = session;
    this.#after = after;
    this.#slot = `draft.${me.name}.${session.id}`;
    this.#write(browser.get(this.#slot) ?? "");
    this.#drawDevice();
    session.addEventListener("change", () => this.#drawDevice());
    addEventListener("keydown", (event) => this.#escaped(event), { signal });
  }

  set running(running) {
    if (running === this.#running) return;
    this.#running = running;
    this.#drawButtons();
  }

  /** Not on a phone, where it would raise the keyboard. */
  focus() {
    if (!onTouch()) this.#input.focus();
  }

  takeDropsOn(area) {
    const hover = (over) => (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      this.element.classList.toggle("dropping", over);
      if (event.type === "drop") this.#attach(event.dataTransfer.files);
    };
    area.addEventListener("dragover", hover(true));
    area.addEventListener("dragleave", hover(false));
    area.addEventListener("drop", hover(false));
  }

  async #submit() {
    const text = this.#input.value;
    if (!text.trim() && !this.#files.count) return;
    if (isAway()) return toast("Not sent. Send it again when the server is back.");
    const files = this.#files.take();
    const content = JSON.stringify([text, files.map(({ file }) => [file.name, file.size])]);
    // The same id makes it safe to send again what may have arrived.
    const turn = this.#unconfirmed?.content === content ? this.#unconfirmed.turn : newTurnId();
    this.#tell(null);
    this.#write("");
    browser.set(this.#slot, text);
    this.focus();
    let result;
    try {
      result = await this.#session.say({ text, turn, attachments: await Promise.all(files.map(upload)) });
    } catch (error) {
      this.#unconfirmed = { content, turn };
      this.#files.putBack(files);
      this.#write([text, this.#input.value].filter(Boolean).join("\n"));
      this.#completion.close();
      return error.status === 0 || this.#tell(error.message, "bad");
    }
    this.#unconfirmed = null;
    browser.set(this.#slot, this.#input.value);
    if (!this.element.isConnected) return;
    const next = this.#after[result.command ? result.action : "turn"];
    return next ? next(result) : this.#tell(result.text);
  }

  #halt() {
    this.focus();
    return this.#session.stop();
  }

  #pressed(event) {
    if (event.isComposing || this.#completion.takes(event)) return;
    if (event.key !== "Enter" || event.shiftKey || (onTouch() && !event.ctrlKey && !event.metaKey)) return;
    event.preventDefault();
    return this.#submit();
  }

  #escaped(event) {
    if (
      event.key !== "Escape" ||
      event.isComposing ||
      event.defaultPrevented ||
      event.target.closest("dialog, .sidebar")
    )
      return;
    if (!this.#notice.hidden) return this.#tell(null);
    if (this.#running) return this.#halt();
  }

  /** A copy from a spreadsheet holds a picture of the cells beside their text. */
  #pasted(event) {
    const { files, types } = event.clipboardData;
    if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    this.#attach(files);
  }

  #chosen() {
    this.#attach(this.#chooser.files);
    this.#chooser.value = "";
  }

  #attach(files) {
    this.#tell(this.#files.add(files).join("\n"), "bad");
    this.focus();
  }

  #write(text) {
    this.#input.value = text;
    this.#edited();
  }

  #edited() {
    const text = this.#input.value;
    this.#sizer.dataset.text = text.slice(0, MEASURED_CHARS);
    browser.set(this.#slot, text);
    this.#completion.offer();
    this.#drawButtons();
  }

  #tell(text, tone = "plain") {
    this.#notice.hidden = !text;
    if (!text) return fill(this.#notice);
    const dismiss = () => {
      this.#tell(null);
      this.focus();
    };
    this.#notice.dataset.tone = tone;
    // The server sets columns apart with spaces.
    const lines = text.split("\n").map((line) =>
      h(
        "p",
        line
          .trim()
          .split(/ {2,}/)
          .map((cell) => h("span", cell)),
      ),
    );
    fill(this.#notice, h("div", { tabindex: 0 }, lines), iconButton("close", "Dismiss", dismiss));
    announce(text);
  }

  #drawButtons() {
    const text = this.#input.value;
    this.#send.disabled = !text.trim() && !this.#files.count;
    // A command works while a reply is being written.
    this.#send.hidden = this.#running && !text.startsWith("/");
    this.#stop.hidden = !this.#running;
  }

  #drawDevice() {
    const effort = this.#session.deviceEffort;
    this.#device.classList.toggle("set", Boolean(effort));
    fill(
      this.#device,
      effort && meter(effort),
      h("span.cut", `Effort: ${effort ? `${effort} (this device)` : "Default"}`),
      icon("chevron"),
    );
  }

  async #pickDeviceEffort() {
    const session = this.#session;
    pickEffort(this.#device, await session.picker(), {
      title: "Effort from this device",
      selected: session.deviceEffort ?? "inherit",
      inherit: { label: "Default", about: `This chat runs on ${session.view.state.header.badge}` },
      foot: h("small", "Goes with each message that you send from here, until you leave this chat. It is not stored."),
      act: (effort) => (session.deviceEffort = effort === "inherit" ? null : effort),
    });
  }
}

// How a level looks. Its words always come from the server.

import { h } from "../base/dom.js";

export const LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"];

const SOURCES = {
  message: "this message",
  session: "this session",
  agent: "the agent",
  user: "your default",
  host: "the host default",
  purpose: "the call's purpose",
  default: "ponder's default",
};

export const sourceName = (source) => SOURCES[source] ?? source;

/** One bar for each step above off. */
export function meter(level) {
  const rank = LEVELS.indexOf(level);
  const bars = LEVELS.slice(1).map((_, step) => h(step < rank ? "i.lit" : "i", { "--step": step }));
  return h(rank < 0 ? "span.meter.unranked" : "span.meter", { "aria-hidden": true }, bars);
}

export function levelWords(text) {
  return h(
    "span.words",
    text.split(/(→)/).map((part) => (part === "→" ? h("span.arrow", part) : part)),
  );
}

/** `state` is a header's state or a receipt's status. */
export function badge(text, state, applied) {
  return h("span.level", { "data-state": state }, applied !== undefined && meter(applied), levelWords(text));
}

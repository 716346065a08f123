// Calls as they end: all of them with their totals, or one conversation's with its picker.

import { api, path } from "../base/api.js";
import { fill, h, reconcile } from "../base/dom.js";
import { follow } from "../base/events.js";
import { counted, shortModel, when } from "../base/format.js";
import { paced } from "../base/pacing.js";
import { Layer } from "../parts/layer.js";
import { badge } from "../parts/level.js";
import { emptyState, pageHead, section, whenStale } from "../shell/frame.js";
import { link } from "../shell/places.js";
import { entry, Split } from "../shell/split.js";
import { Calls } from "./calls.js";
import { Chart } from "./chart.js";

const MOST_CONVERSATIONS = 200;
const KINDS = { gateway: "Through the gateway", chat: "Your chats" };

export async function activityView({ main, id, signal, sidebar }) {
  const list = h("div");
  const split = new Split("activity", "Conversations", list);
  const nameOf = (session) => sidebar.sessions.titleOf(session) ?? session;
  let conversations = [];
  let pane;

  function drawList() {
    const group = ([kind, heading]) => {
      const found = conversations.filter((each) => each.kind === kind);
      return found.length
        ? [{ heading }, ...found.map((each) => ({ ...each, name: nameOf(each.session), open: each.session === id }))]
        : [];
    };
    const draw = (each) => {
      if (each.heading) return h("h2", each.heading);
      return each.session
        ? conversationEntry(each, id)
        : entry("activity", "", id, h("strong", "All calls"), h("small", "With totals by model and level"));
    };
    reconcile(list, [{ open: !id }, ...Object.entries(KINDS).flatMap(group)], JSON.stringify, draw);
  }

  async function loadList() {
    ({ conversations } = await api.get(`conversations?limit=${MOST_CONVERSATIONS}`));
    drawList();
  }

  // Under heavy traffic, any number of receipts make one refresh. The banner tells of a failure.
  const refresh = paced(
    () => Promise.allSettled([loadList(), pane.refresh()]),
    (took) => Math.max(700, 4 * took),
  );

  function move(to) {
    id = to;
    drawList();
    const opened = (pane = id ? conversationPane(id, nameOf, loadList) : overviewPane(nameOf));
    return split.open(id, () => opened.refresh().then(opened.content));
  }

  const { receipts } = await api.get("receipts?limit=1");
  await Promise.all([sidebar.sessions.loaded, loadList()]);
  await move(id);
  if (signal.aborted) return;
  fill(main, pageHead("Activity", h("span.live-mark", h("span.pulse"), "Live")), split.element);
  whenStale(refresh, signal);
  follow("receipts/events", receipts[0]?.cursor ?? 0, signal, refresh);
  return move;
}

function conversationEntry({ session, name, model, badge: words, calls, updated, effort, kind }, current) {
  return entry(
    "activity",
    session,
    current,
    h("span.between", h("strong.cut", { title: name }, name), h("small", when(updated))),
    h("small.cut", `${shortModel(model)} · ${counted(calls, "call")}`),
    h(
      "span.between",
      badge(words, /dormant|unverified|^native$/.exec(words)?.[0]),
      kind === "gateway" && effort && h("small.cut", `steered to ${effort}`),
    ),
  );
}

function overviewPane(nameOf) {
  const chart = new Chart();
  const calls = new Calls(null, nameOf, firstSteps());
  return {
    refresh: () => Promise.all([chart.refresh(), calls.refresh()]),
    content: () => [chart.element, section("Latest calls", null, calls.element)],
  };
}

function conversationPane(id, nameOf, onChange) {
  const address = path`sessions/${id}/model-routing`;
  const layer = new Layer(address, "this conversation", onChange);
  const calls = new Calls(id, null, emptyState("No calls yet"));
  let routing;
  return {
    async refresh() {
      [routing] = await Promise.all([api.get(address), calls.refresh()]);
      layer.show(routing);
    },
    content: () => [
      h(
        "div.between",
        h("h2.title", nameOf(id)),
        routing.kind === "chat" && h("a.button", { href: link("chat", id) }, "Open the chat"),
      ),
      section(
        "Steer it",
        "Holds from its next call on, over the level in the client's request.",
        h("div.card", layer.element),
      ),
      section("Calls", null, calls.element),
    ],
  };
}

function firstSteps() {
  const base = new URL("v1", document.baseURI).href;
  const how = h(
    "p",
    "Start an agent with ",
    h("code", "ponder run claude"),
    ", or give any client the base URL ",
    h("code", base),
    ".",
  );
  return emptyState("No calls yet", how);
}

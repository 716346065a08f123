// The layers above a chat, and this browser's own settings.

import { api, path } from "../base/api.js";
import { facts, fill, h } from "../base/dom.js";
import { capital } from "../base/format.js";
import { setTheme, theme } from "../base/theme.js";
import { Layer } from "../parts/layer.js";
import { segments } from "../parts/segments.js";
import { pageHead, section, whenStale } from "../shell/frame.js";
import { signOut } from "../shell/sign-in.js";

const USER = "preferences/model-routing";
const HOST = "models/routing-defaults";
const ORDER = ["Message", "Chat", "Agent", "Your default", "Host default"];

export async function settingsView({ main, me, signal }) {
  const layers = new Map();
  const agentCards = h("div.card.rows");
  let agentNames;

  function layer(address, name) {
    if (!layers.has(address)) layers.set(address, new Layer(address, name, refresh));
    return layers.get(address);
  }

  /** A change to one layer changes what the others inherit. */
  async function refresh() {
    const [user, host, { agents }] = await Promise.all([api.get(USER), api.get(HOST), api.get("agents")]);
    layer(USER, "your default").show(user);
    layer(HOST, "the host").show(host);
    const shown = agents.map(({ name, routing }) => [
      name,
      layer(path`agents/${name}/model-routing`, name).show(routing),
    ]);
    if (agentNames === (agentNames = JSON.stringify(agents.map(({ name }) => name)))) return;
    const none = h(
      "p.muted",
      "There are none yet. Name a model, a system prompt and an effort under ",
      h("code", "agents"),
      " in the config file.",
    );
    fill(agentCards, shown.length ? shown.map(([name, { element }]) => h("div.stack", h("h3", name), element)) : none);
  }

  const [info] = await Promise.all([api.get("system/info"), refresh()]);
  if (signal.aborted) return;
  whenStale(refresh, signal);
  const adminsOnly = me.admin ? "" : " Only an admin can change it.";
  const themes = ["system", "light", "dark"].map((name) => [name, capital(name)]);
  fill(
    main,
    pageHead("Settings"),
    h(
      "div.scrolls",
      h(
        "div.page",
        section(
          "Who decides",
          "The first of these that sets an effort wins. Then it is fitted to the model.",
          h(
            "ol.order",
            ORDER.map((name) => h("li", h("span", name))),
          ),
        ),
        section("Agents", `An agent's setting holds for every user.${adminsOnly}`, agentCards),
        section(
          "Your default",
          "For your chats and gateway calls, where nothing above sets one.",
          h("div.card", layer(USER).element),
        ),
        section("Host default", `For everyone on this server.${adminsOnly}`, h("div.card", layer(HOST).element)),
        section("Appearance", "For this browser.", segments("Theme", themes, theme(), setTheme)),
        section(
          "This server",
          "Ceilings are set in the config file.",
          h(
            "div.card.stack",
            facts([
              ["Signed in as", me.keyed && `${me.name}${me.admin ? " (admin)" : ""}`],
              ["Your ceiling", me.ceiling ?? "None"],
              ["Auto's ceiling", info.auto_ceiling],
              ["Version", info.version],
            ]),
            me.keyed && h("div", h("button.button", { onclick: signOut }, "Sign out")),
          ),
        ),
      ),
    ),
  );
}

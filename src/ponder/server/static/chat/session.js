// One session on the server, and all that the page can ask of it. Fires `change` when `view` is new.

import { api, path } from "../base/api.js";

export const PAGE = 60;

export class Session extends EventTarget {
  view = null;
  #deviceEffort = null;

  constructor(id) {
    super();
    this.id = id;
    this.address = path`sessions/${id}`;
  }

  get picker() {
    return this.view.state.routing.picker;
  }

  get showsThinking() {
    return this.view.show_thinking ?? true;
  }

  /** Sent with each message from this page, and never stored. */
  get deviceEffort() {
    return this.#deviceEffort;
  }

  set deviceEffort(effort) {
    this.#deviceEffort = effort;
    this.dispatchEvent(new Event("change"));
  }

  update(view) {
    this.view = view;
    this.dispatchEvent(new Event("change"));
  }

  read(before) {
    return api.get(`${this.address}?limit=${PAGE}${before === undefined ? "" : `&before=${before}`}`);
  }

  // No write updates `view`: the events do, in order, where a slow answer could undo a newer change.
  route(layer) {
    return api.put(`${this.address}/model-routing`, layer);
  }

  change(fields) {
    return api.patch(this.address, fields);
  }

  say(message) {
    return api.post(`${this.address}/messages`, { effort: this.#deviceEffort, showing: true, ...message });
  }

  retry(effort = this.#deviceEffort) {
    return api.post(`${this.address}/retry`, { effort });
  }

  stop() {
    return api.post(`${this.address}/cancel`);
  }

  delete() {
    return api.delete(this.address);
  }
}

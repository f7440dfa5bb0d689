// Asking for more audit rows.

import { button } from "./dom.js";
import { app, notify, post, synced } from "./server.js";

/** Return a button that goes to that many audit rows, if any are left. */
export function auditButton(wanted, words) {
  const n = Math.min(wanted, app.state.auditsLeft);
  async function ask() {
    try {
      await post("audit", { rows: n });
      await synced(); // or rows that are on their way would come first
      app.queue = app.queue.filter((row) => row.reason === "audit");
      location.hash = "label";
    } catch (error) {
      notify(error.message);
    }
  }
  return n > 0 && button("", words(n), ask);
}

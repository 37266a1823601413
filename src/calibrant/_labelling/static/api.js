// Calls to the server, one at a time and in order. Each throws an error whose message is fit to show.

import { holdDuring, stumble } from "./gate.js";
import { showProblem } from "./messages.js";
import { state } from "./state.js";

const PATIENCE = 30_000; // longer than the server waits for the labels file's lock

let last = Promise.resolve();
let failures = 0;
sessionStorage.tab ??= String(Math.random());

export const get = (path) => call(path, {});
export const post = (path, body = {}) => call(path, { method: "POST", body: JSON.stringify(body) });

/** Each call says whose labels the page has been showing, and so no other rater's server answers it. */
async function call(path, request) {
  const headers = { "Content-Type": "application/json", "X-Tab": sessionStorage.tab };
  if (state.view) headers["X-Session"] = state.view.session;
  const reply = await fetch(`/api/${path}`, { ...request, headers, signal: AbortSignal.timeout(PATIENCE) }).catch(() => {
    throw new Error("The server does not answer. Start calibrant label again, then carry on here.");
  });
  const data = await reply.json().catch(() => null);
  if (reply.ok && data) return data;
  const message = data?.error ?? `The server answered ${reply.status}.`;
  throw Object.assign(new Error(message), { status: reply.status });
}

/** A failure drops the jobs behind it. `recover` runs in place of those, and with the error after the failure. */
export function enqueue(job, recover = () => {}) {
  const failuresBefore = failures;
  last = last.then(async () => {
    if (failures !== failuresBefore) return recover(null);
    try {
      await job();
    } catch (error) {
      failures++;
      showProblem(error.message);
      stumble();
      recover(error);
    }
  });
  holdDuring("working", last);
  return last;
}

// The gateway's state, in the top bar and in a banner when something is wrong.

import { get } from "./api.js";
import { fill, h, part } from "./dom.js";
import { counted, moment } from "./format.js";
import { countOf, DEAD } from "./job.js";
import { poll } from "./timing.js";
import { fold, notice } from "./widgets.js";

let shown = "";

/** @param {string} tone @param {string} state @param {string} [headline] @param {string} [detail] */
export function showHealth(tone, state, headline, detail) {
  // Screen readers announce every change to these.
  if (shown === `${state} ${headline} ${detail}`) return;
  shown = `${state} ${headline} ${detail}`;
  part("#health").className = `health ${tone}`;
  fill(part("#health"), state);
  const [title, body] = [h("strong", "", headline), h("pre", "", detail)];
  // Warnings alone may stand for long, so they take one line.
  const banner = tone === "good" ? notice("calm", fold("warnings", title, body)) : notice(tone, title, body);
  fill(part("#banner"), headline ? banner : null);
}

/** @param {AbortSignal} signal */
export function watchHealth(signal) {
  const check = async () => {
    /** @type {Status} */
    const { version, started, ready, reloadRefused, problems, jobs, sources } = await get("status", {}, signal);
    const dead = countOf(jobs, DEAD);
    Object.assign(part("#dead"), { hidden: !dead, textContent: dead, title: counted(dead, "dead job") });
    part("#health").title = `Version ${version}, started ${moment(new Date(started))}`;
    const refusal = "The last reload was refused, so the rules from before it are still running.";
    const failing = sources.filter(({ state }) => state === "failing").map((it) => `${it.name}: ${it.lastError}`);
    const lines = [...problems.map(({ isWarning, text }) => `${isWarning ? "warning" : "error"}: ${text}`), ...failing];
    const errors = problems.filter(({ isWarning }) => !isWarning).length;
    const state = ready ? "Ready" : "Not ready";
    if (reloadRefused) showHealth("warn", "Old rules", refusal, lines.join("\n"));
    else if (errors)
      showHealth("warn", state, "Some rules or settings are broken; the rest are running.", lines.join("\n"));
    else if (failing.length) showHealth("warn", state, "A source cannot fetch.", lines.join("\n"));
    else if (lines.length)
      showHealth(ready ? "good" : "warn", state, counted(lines.length, "warning"), lines.join("\n"));
    else showHealth(ready ? "good" : "warn", state);
  };
  const advice = "What you see may be out of date. This page catches up when it is back.";
  poll(signal, 4000, check, () => showHealth("bad", "Offline", "The gateway does not answer.", advice));
}

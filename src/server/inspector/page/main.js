// Shows the page that the address names.

import { session } from "./api.js";
import { auditPage } from "./audit.js";
import { fill, h, part } from "./dom.js";
import { eventsPage } from "./events.js";
import { flowsPage } from "./flows.js";
import { showHealth, watchHealth } from "./health.js";
import { playgroundPage } from "./playground.js";
import { queuePage } from "./queue.js";
import { currentRoute } from "./route.js";
import { rulesPage } from "./rules.js";
import { successive } from "./timing.js";
import { trafficPage } from "./traffic.js";
import { empty } from "./widgets.js";

const PAGES = new Map([
  ["events", eventsPage],
  ["queue", queuePage],
  ["flows", flowsPage],
  ["rules", rulesPage],
  ["audit", auditPage],
  ["traffic", trafficPage],
  ["playground", playgroundPage],
]);

const signedIn = new AbortController();
const nextPage = successive(signedIn.signal);
/** @type {{page: string, view: View} | undefined} */
let current;

function show() {
  const route = currentRoute();
  const open = PAGES.get(route.page);
  if (!open) return location.replace("#/events");
  if (current?.page === route.page && current.view.navigate) return current.view.navigate(route);
  current = { page: route.page, view: open(route, nextPage()) };
  fill(part("main"), current.view.element);
  part("main").scrollTop = 0;
  for (const link of part(".top nav").querySelectorAll("a")) {
    link.ariaCurrent = link.hash === `#/${route.page}` ? "page" : null;
    if (link.ariaCurrent) document.title = `${link.firstChild?.textContent} · OpenClaw inspector`;
  }
}

session.addEventListener("signedout", () => {
  signedIn.abort();
  showHealth("calm", "Signed out");
  part(".top nav").hidden = true;
  const command = h("code", "chip", "openclaw dashboard");
  fill(part("main"), empty("You are not signed in", "Run ", command, " again, and open the link that it prints."));
});
addEventListener("hashchange", show, { signal: signedIn.signal });
watchHealth(signedIn.signal);
show();

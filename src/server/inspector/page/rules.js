// The rules page: rules, hooks and plugins, with their counts and errors.

import { get } from "./api.js";
import { h } from "./dom.js";
import { asText, dollars, number } from "./format.js";
import { pageLink } from "./route.js";
import { live } from "./timing.js";
import { badge, chips, empty, notice, pageHead, section, table, time } from "./widgets.js";

/** @param {number} count @param {string} [href] */
function tally(count, href) {
  if (!count) return h("span", "muted", 0);
  return href ? h("a", { href, "data-key": href }, number(count)) : number(count);
}

/** The count covers both the events that the rule failed on and its dead jobs. @param {Rule} rule */
function errorLinks({ id, errors }) {
  /** @type {(label: string, href: string) => Child} */
  const link = (label, href) => h("a", { href, "data-key": `${label} ${href}` }, label);
  const events = link("events", pageLink("events", { text: `\`${id}\`:`, outcome: "error,refused,failed" }));
  const jobs = link("jobs", pageLink("queue", { rule: id, state: "dead" }));
  return [h("strong", "alarm", number(errors)), h("p", "source", events, " · ", jobs)];
}

/** @param {Rule} rule */
function ruleRow(rule) {
  const { id, about, events, paths, schedule, actions, source, broken, fired, errors, saved, runs, tokens } = rule;
  // All the traffic on a path, as the events that did not fire the rule are the ones in question.
  const pathLinks = (paths ?? []).map((path) =>
    h("a", { class: "chip", href: pageLink("events", { path }), "data-key": `${id} ${path}` }, `/${path}`),
  );
  const others = schedule ? [asText(schedule)] : events.filter((event) => event !== "webhook" || !pathLinks.length);
  return [
    [
      h("div", "line", h("strong", "", id), broken && badge("broken")),
      about && h("p", "", about),
      h("p", "source", source),
      broken && notice("bad", broken),
    ],
    h("span", "chips", pathLinks, others.length > 0 && chips(others)),
    actions.length ? chips(actions) : h("span", "muted", "nothing"),
    tally(fired, pageLink("events", { rule: id })),
    errors ? errorLinks(rule) : tally(0),
    tally(runs, pageLink("queue", { rule: id, state: "done" })),
    tally(saved),
    [tally(tokens), rule.cost > 0 && h("p", "", dollars(rule.cost))],
  ];
}

/** @param {string} name @param {string} state @param {string[]} events @param {Extension} extension @param {string[]} hints */
function extensionRow(name, state, events, { description, loadError, lastError, runs, lastRun }, hints = []) {
  return [
    [
      h("div", "line", h("strong", "", name), badge(state)),
      description && h("p", "", description),
      loadError && notice("bad", loadError),
      lastError && notice("bad", `Last error: ${lastError}`),
      hints.map((hint) => notice("warn", hint)),
    ],
    chips(events),
    tally(runs),
    lastRun ? time(lastRun) : h("span", "muted", "never"),
  ];
}

/** @param {Hook} hook */
function hookRow(hook) {
  const blocked = !hook.disabled && hook.blockedReason;
  const state = hook.loadError ? "broken" : hook.loaded ? "loaded" : blocked ? "blocked" : "off";
  return extensionRow(hook.name, state, hook.events, hook, [...(blocked ? [blocked] : []), ...hook.eventHints]);
}

/** @param {string} kind @param {Child[][]} rows */
function extensions(kind, rows) {
  const columns = [kind, "Listens to", "Runs", "Last run"];
  return rows.length > 0 && section(`${kind}s`, table(columns, rows, columns.slice(2)));
}

/** @param {Source} source */
function sourceRow({ name, kind, state, lastSuccess, lastError, lastErrorTime }) {
  const error = lastError && lastErrorTime && [time(lastErrorTime), `: ${lastError}`];
  return [
    [h("a", { href: pageLink("events", { path: name }) }, name), " ", badge(state)],
    chips([kind]),
    lastSuccess ? time(lastSuccess) : h("span", "muted", "never"),
    state === "failing" ? notice("bad", error) : h("span", "muted", error || "none"),
  ];
}

/** @param {[Rule[], {hooks: Hook[]}, {plugins: Plugin[]}, Status]} data */
function draw([rules, { hooks }, { plugins }, { sources }]) {
  const columns = ["Rule", "Listens to", "Does", "Fired", "Errors", "Agent runs", "Runs saved", "Tokens"];
  const pluginRows = plugins.map((plugin) => extensionRow(plugin.id, plugin.status, plugin.hooks, plugin));
  return [
    pageHead("Rules", "In the order in which they are tried. Choose a path to see everything that arrived on it."),
    rules.length
      ? table(columns, rules.map(ruleRow), columns.slice(3))
      : empty("No rules are loaded", "Write one in the playground, and save it in the state directory's rules folder."),
    sources.length > 0 &&
      section("Sources", table(["Source", "Kind", "Last success", "Last error"], sources.map(sourceRow))),
    extensions("Hook", hooks.map(hookRow)),
    extensions("Plugin", pluginRows),
  ];
}

/** @param {Route} _route @param {AbortSignal} signal @returns {View} */
export function rulesPage(_route, signal) {
  const load = () =>
    Promise.all([
      get("rules", {}, signal),
      get("hooks", {}, signal),
      get("plugins", {}, signal),
      get("status", {}, signal),
    ]);
  return { element: live(h("div", "page"), signal, 10_000, load, draw) };
}

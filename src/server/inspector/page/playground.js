// The playground page: rules beside an event, judged as you type.

import { eventPath, get, post } from "./api.js";
import { fill, h } from "./dom.js";
import { inputOf, isUntouched, requestOf, savedDraft, saveDraft, starterRule } from "./draft.js";
import { dryRunAnswer, dryRunDetails, problemList } from "./dry-run.js";
import { editor } from "./editor.js";
import { messageOf, moment, titleOf } from "./format.js";
import { pageLink } from "./route.js";
import { debounced, successive } from "./timing.js";
import { button, copyButton, failure, fold, pageHead, toast } from "./widgets.js";

const METHODS = ["POST", "GET", "PUT", "PATCH", "DELETE", "OPTIONS"];

/** @param {AbortSignal} signal @param {(id: string) => void} onPick */
function eventPicker(signal, onPick) {
  const picker = h("select", { "aria-label": "Use a stored event" }, h("option", { value: "" }, "Use a stored event…"));
  picker.onchange = () => picker.value && onPick(picker.value);
  /** @param {Summary[]} events */
  const offer = (events) => {
    for (const event of events.filter(({ outcome }) => outcome !== "refused")) {
      const label = `${moment(new Date(event.time))} ${titleOf(event)} (${event.outcome})`;
      picker.append(h("option", { value: event.id }, label));
    }
  };
  get("events", { limit: 40 }, signal).then(offer, () => (picker.disabled = true));
  return picker;
}

/** @param {string} title @param {Child} controls @param {Child[]} content */
const pane = (title, controls, ...content) =>
  h("section", "pane", h("div", "line", h("h2", "", title), h("span", "controls", controls)), content);

/** @param {string} test */
const asTest = (test) =>
  fold(
    "test",
    "As test",
    h("pre", { class: "code", tabindex: 0 }, test),
    copyButton("Copy test", () => test),
  );

/** @param {Route} route @param {AbortSignal} signal @returns {View} */
export function playgroundPage({ query }, signal) {
  const plain = { spellcheck: "false", autocapitalize: "off" };
  const kinds = [h("option", { value: "path" }, "Webhook path"), h("option", { value: "event" }, "Event name")];
  const fields = {
    rules: editor("Rules"),
    kind: h("select", { "aria-label": "Kind of event" }, kinds),
    method: h("select", {}, ...METHODS.map((method) => h("option", { value: method }, method))),
    target: h("input", { ...plain, "aria-label": "Path or event name" }),
    headers: h("textarea", { ...plain, rows: 3, wrap: "off", placeholder: "name: value" }),
    query: h("input", { ...plain, placeholder: "name=value&other=1" }),
    payload: editor("Payload"),
    results: h("textarea", { ...plain, rows: 2, placeholder: '{"step id": "its result"}' }),
  };
  const names = /** @type {(keyof typeof fields)[]} */ (Object.keys(fields));
  const webhookOnly = h(
    "div",
    "stack",
    h("label", "", "Method", fields.method),
    h("label", "", "Headers", fields.headers),
    h("label", "", "Query", fields.query),
  );
  const [answer, details, offer] = [h("div", { role: "status" }), h("div", "stack"), h("span")];
  const nextRun = successive(signal);

  function read() {
    const draft = savedDraft();
    for (const name of names) draft[name] = fields[name].value;
    return draft;
  }

  /** @param {Partial<Draft>} draft */
  function write(draft) {
    for (const name of names) fields[name].value = draft[name] ?? fields[name].value;
    run();
  }

  async function run() {
    const [draft, runSignal] = [read(), nextRun()];
    saveDraft(draft);
    webhookOnly.hidden = draft.kind !== "path";
    try {
      /** @type {{problems: Problem[], report: DryRun | null, test: string | null}} */
      const { problems, report, test } = await post("playground", requestOf(draft), runSignal);
      fields.rules.mark(problems.flatMap(({ line }) => line || []));
      fill(answer, dryRunAnswer(report));
      fill(details, problemList(problems, fields.rules.select), report && dryRunDetails(report), test && asTest(test));
    } catch (error) {
      if (runSignal.aborted) return;
      fill(answer, failure(error));
      fill(details);
    }
  }

  /** @param {string} id @param {(event: Story) => void} use */
  const withEvent = (id, use) =>
    get(eventPath(id), {}, signal).then(use, (error) => signal.aborted || toast(messageOf(error)));

  /** Rules that the user has written stay, unless they ask for a starter. @param {Story} event */
  function startFrom(event) {
    const [own, starter] = [fields.rules.value, starterRule(event)];
    const useStarter = () => {
      saveDraft({ ...read(), starter });
      write({ rules: starter });
    };
    const restore = (/** @type {string} */ rules) => {
      write({ rules });
      fill(offer);
    };
    const replace = () => {
      const replaced = fields.rules.value;
      useStarter();
      fill(
        offer,
        button("Restore my rules", () => restore(replaced)),
      );
    };
    write(inputOf(event));
    // Otherwise a reload would replace the user's edits of the event.
    history.replaceState(null, "", pageLink("playground"));
    if (isUntouched(own)) useStarter();
    else fill(offer, button("Start a rule from this event", replace));
  }

  write(savedDraft());
  const eventId = query.get("event");
  if (eventId) withEvent(eventId, startFrom);

  const runSoon = debounced(signal, 250, run);
  const oninput = () => {
    saveDraft(read());
    runSoon();
  };
  const picker = eventPicker(signal, (id) => withEvent(id, (event) => write(inputOf(event))));
  const panes = [
    pane("Rules", [offer, copyButton("Copy", () => fields.rules.value)], fields.rules.element),
    pane("Verdict", null, answer, details),
    pane(
      "Event",
      picker,
      h("div", "target", fields.kind, fields.target),
      webhookOnly,
      fields.payload.element,
      h("label", "", "Step results", fields.results),
    ),
  ];
  const head = pageHead(
    "Playground",
    "Nothing here is installed or performed: no script runs, and no file or variable is read.",
  );
  return { element: h("div", "page wide", head, h("div", { class: "playground", oninput }, panes)) };
}

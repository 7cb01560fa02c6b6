// The global `Intl`.

const { markMissing } = require("../errors");
const { supportedLocalesOf } = require("./locales");

/** The older constructors of `Intl` also work without `new`. @param {new (...values: any[]) => object} Class */
function callable(Class) {
  return new Proxy(Object.assign(Class, { supportedLocalesOf }), {
    apply: (_class, _receiver, values) => new Class(...values),
  });
}

module.exports = {
  DateTimeFormat: callable(require("./date-time").DateTimeFormat),
  NumberFormat: callable(require("./number").NumberFormat),
  Collator: callable(require("./collator").Collator),
};
markMissing(
  module.exports,
  "Intl",
  "RelativeTimeFormat PluralRules ListFormat Segmenter DisplayNames Locale supportedValuesOf",
);

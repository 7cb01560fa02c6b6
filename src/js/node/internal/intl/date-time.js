// `Intl.DateTimeFormat`, and the `toLocale...String` methods of dates.

const host = require("../host");
const { findLocale } = require("./locales");

/** @typedef {Record<string, any>} Options */
/** @typedef {{ type: string, value: string }} Part */
/** @typedef {import("./locales").Locale} Locale */

const DATE_FIELDS = ["weekday", "year", "month", "day"];
const TIME_FIELDS = ["hour", "minute", "second", "fractionalSecondDigits"];
const NUMERIC_DATE = { year: "numeric", month: "numeric", day: "numeric" };
const NUMERIC_TIME = { hour: "numeric", minute: "numeric", second: "numeric" };
/** @type {Record<string, string>} */
const FIELD_LETTERS = { W: "weekday", y: "year", M: "month", d: "day" };
/** @type {Record<string, string>} */
const AMERICAN_ZONES = {
  E: "Eastern",
  C: "Central",
  M: "Mountain",
  P: "Pacific",
  AK: "Alaska",
  A: "Atlantic",
  H: "Hawaii-Aleutian",
};

/** @param {string} value @returns {Part} */
const literal = (value) => ({ type: "literal", value });

/** @param {number} number */
const twoDigits = (number) => String(number % 100).padStart(2, "0");

/** @param {string | undefined} name @param {number} time */
function zoneAt(name, time) {
  const [, sign, hours, minutes] = /^([+-])(\d\d):?(\d\d)$/.exec(name ?? "") ?? [];
  if (name && sign) return { name, offsetSeconds: +`${sign}60` * (+hours * 60 + +minutes), abbreviation: "" };
  const zone = host.timeZone(name, time);
  if (!zone) throw new RangeError(`Invalid time zone specified: ${name}`);
  return zone.name === "Etc/UTC" ? { ...zone, name: "UTC" } : zone;
}

/** @param {ReturnType<typeof zoneAt>} zone @param {string} style @param {Locale} locale */
function zoneLabel({ name, offsetSeconds, abbreviation }, style, locale) {
  if (style === "short" || style === "long") {
    if (name === "UTC") return style === "long" && locale.tag.startsWith("en") ? "Coordinated Universal Time" : "UTC";
    const [, area, season] = /^(AK|[ECMPAH])([SD])T$/.exec(abbreviation) ?? [];
    if (area && offsetSeconds < 0 && /^en-(US|CA)/.test(locale.tag)) {
      return style === "short"
        ? abbreviation
        : `${AMERICAN_ZONES[area]} ${season === "S" ? "Standard" : "Daylight"} Time`;
    }
    if (style === "short" && locale.tag === "en-GB" && /^(BST|[CEW]ES?T)$/.test(abbreviation)) return abbreviation;
  }
  const minutes = Math.trunc(Math.abs(offsetSeconds) / 60);
  const [hour, minute] = [Math.trunc(minutes / 60), twoDigits(minutes % 60)];
  const offset = style.startsWith("long")
    ? `${twoDigits(hour)}:${minute}`
    : `${hour}${minute === "00" ? "" : `:${minute}`}`;
  return `GMT${offsetSeconds < 0 ? "-" : "+"}${offset}`;
}

/** Spells out `dateStyle` and `timeStyle` as fields. @param {Options} options @param {Locale} locale @returns {Options} */
function expandStyles({ dateStyle, timeStyle, ...fields }, locale) {
  if (dateStyle === "short" || (dateStyle === "medium" && locale.mediumStyle)) {
    const padded = dateStyle === "short" ? locale.shortStyle : locale.mediumStyle;
    for (const letter of "yMd") fields[FIELD_LETTERS[letter]] = padded.includes(letter) ? "2-digit" : "numeric";
  } else if (dateStyle) {
    Object.assign(fields, NUMERIC_DATE, { month: dateStyle === "medium" ? "short" : "long" });
    if (dateStyle === "full") fields.weekday = "long";
  }
  if (timeStyle) Object.assign(fields, NUMERIC_TIME, { second: timeStyle === "short" ? undefined : "numeric" });
  if (timeStyle === "long" || timeStyle === "full") fields.timeZoneName = timeStyle === "full" ? "long" : "short";
  return { ...fields, dateStyle };
}

/** @param {string} long @param {string} short @param {number} index @param {string} style */
function nameFrom(long, short, index, style) {
  const name = long.split(" ")[index];
  if (style === "narrow") return name[0].toUpperCase();
  return style === "long" ? name : short ? short.split(" ")[index] : name.slice(0, 3);
}

/** @param {string | undefined} month */
const isText = (month) => month !== undefined && month !== "numeric" && month !== "2-digit";

/** @param {Date} wall a date whose UTC fields show the local time @param {Options} options @param {Locale} locale */
function dateParts(wall, options, locale) {
  const inText = isText(options.month);
  const several = DATE_FIELDS.filter((field) => options[field]).length > 1;
  /** @param {string} letter @param {number} number */
  const digits = (letter, number) => {
    const usual = !inText && several && !options.dateStyle && locale.padded.includes(letter);
    return options[FIELD_LETTERS[letter]] === "2-digit" || usual ? twoDigits(number) : String(number);
  };
  const weekday = nameFrom(locale.weekdays, locale.shortWeekdays, wall.getUTCDay(), options.weekday);
  /** @type {Record<string, string>} */
  const values = {
    W: several ? weekday : weekday.replace(/[()]/g, ""),
    y: digits("y", wall.getUTCFullYear()),
    M: inText
      ? nameFrom(locale.months, locale.shortMonths, wall.getUTCMonth(), options.month)
      : digits("M", wall.getUTCMonth() + 1),
    d: digits("d", wall.getUTCDate()),
  };
  const textDate = (options.month === "short" && locale.shortTextDate) || locale.textDate;
  const pattern = [...(inText ? textDate : locale.numericDate).matchAll(/\{(.)([^}]*)\}([^{]*)/g)];
  const shown = pattern.filter(([, letter]) => options[FIELD_LETTERS[letter]]);
  return shown.flatMap(([, letter, unit, separator], index) => [
    { type: FIELD_LETTERS[letter], value: values[letter] },
    literal(index < shown.length - 1 ? unit + separator : unit),
  ]);
}

/** @param {Options} options @param {Locale} locale @returns {string} */
function hourCycleOf({ hour12, hourCycle }, locale) {
  if (hour12 === undefined && hourCycle) return hourCycle;
  return (hour12 ?? locale.hour12) ? "h12" : "h23";
}

/** @param {Date} wall @param {Options} options @param {Locale} locale @returns {Part[]} */
function timeParts(wall, options, locale) {
  const cycle = hourCycleOf(options, locale);
  const halfDay = cycle.startsWith("h1");
  const hours = wall.getUTCHours();
  const hour = (halfDay ? hours % 12 : hours) || { h12: 12, h24: 24 }[cycle] || 0;
  const padHour = options.hour === "2-digit" || (!halfDay && locale.padded.includes("H"));
  const shown = Object.entries({ hour, minute: wall.getUTCMinutes(), second: wall.getUTCSeconds() }).filter(
    ([type]) => options[type],
  );
  const parts = shown.flatMap(([type, number], index) => [
    literal(index > 0 ? ":" : ""),
    { type, value: (type === "hour" ? padHour : shown.length > 1) ? twoDigits(number) : String(number) },
  ]);
  if (options.fractionalSecondDigits) {
    const value = String(wall.getUTCMilliseconds()).padStart(3, "0").slice(0, options.fractionalSecondDigits);
    parts.push(literal(options.second ? locale.decimal : ""), { type: "fractionalSecond", value });
  }
  if (!halfDay || !options.hour) return parts;
  const period = { type: "dayPeriod", value: locale.periods[hours < 12 ? 0 : 1] };
  return locale.afterPeriod === undefined
    ? [...parts, literal(" "), period]
    : [period, literal(locale.afterPeriod), ...parts];
}

/** @param {Part[]} parts */
function mergeLiterals(parts) {
  /** @type {Part[]} */
  const merged = [];
  for (const part of parts.filter(({ value }) => value !== "")) {
    const last = merged.at(-1);
    if (part.type === "literal" && last?.type === "literal") last.value += part.value;
    else merged.push(part);
  }
  return merged;
}

/** @param {Options} options @param {string[]} fields */
const hasAny = (options, fields) => fields.some((field) => options[field]);

class DateTimeFormat {
  #locale;
  #options;
  #zoneName;

  /** @param {unknown} [locales] @param {Options} [options] */
  constructor(locales, options = {}) {
    this.#locale = findLocale(locales);
    this.#options = expandStyles(options, this.#locale);
    if (!hasAny(this.#options, [...DATE_FIELDS, ...TIME_FIELDS])) Object.assign(this.#options, NUMERIC_DATE);
    this.#zoneName = zoneAt(options.timeZone, 0).name;
  }

  /** @param {Date | number} [date] */
  format = (date) =>
    this.formatToParts(date)
      .map(({ value }) => value)
      .join("");

  /** @param {Date | number} [date] */
  formatToParts(date = Date.now()) {
    const time = Number(date);
    if (Number.isNaN(time)) throw new RangeError("Invalid time value");
    const [options, locale] = [this.#options, this.#locale];
    const zone = zoneAt(options.timeZone, time);
    const wall = new Date(time + zone.offsetSeconds * 1000);
    const [day, clock] = [dateParts(wall, options, locale), timeParts(wall, options, locale)];
    if (options.timeZoneName) {
      clock.push(literal(clock.length > 0 ? " " : ""), {
        type: "timeZoneName",
        value: zoneLabel(zone, options.timeZoneName, locale),
      });
    }
    let between = isText(options.month) ? locale.beforeTimeInText : locale.beforeTime;
    if (options.month === "long") between = locale.beforeTimeInLongText;
    if (!hasAny(options, ["year", "month", "day"])) between = " ";
    return mergeLiterals([...day, literal(day.length > 0 && clock.length > 0 ? between : ""), ...clock]);
  }

  resolvedOptions() {
    const fields = Object.entries(this.#options).filter(([, value]) => value !== undefined);
    const hourCycle = hourCycleOf(this.#options, this.#locale);
    return {
      locale: this.#locale.tag,
      calendar: "gregory",
      numberingSystem: "latn",
      ...Object.fromEntries(fields),
      timeZone: this.#zoneName,
      ...(this.#options.hour ? { hourCycle, hour12: hourCycle.startsWith("h1") } : {}),
    };
  }
}

/**
 * @param {string[]} chosenBy the options that switch the defaults off @param {Options} defaults
 * @returns {(date: Date, locales?: unknown, options?: Options) => string}
 */
const formatter =
  (chosenBy, defaults) =>
  (date, locales, options = {}) => {
    if (Number.isNaN(date.getTime())) return "Invalid Date";
    const chosen = hasAny(options, [...chosenBy, "dateStyle", "timeStyle"]);
    return new DateTimeFormat(locales, chosen ? options : { ...options, ...defaults }).format(date);
  };

module.exports = {
  DateTimeFormat,
  localeDateTime: formatter([...DATE_FIELDS, ...TIME_FIELDS], { ...NUMERIC_DATE, ...NUMERIC_TIME }),
  localeDate: formatter(DATE_FIELDS, NUMERIC_DATE),
  localeTime: formatter(TIME_FIELDS, NUMERIC_TIME),
};

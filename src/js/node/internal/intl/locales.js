// The conventions of the locales that this runtime knows. Any other is formatted as en-US.
//
// In a date pattern, `{W}`, `{y}`, `{M}` and `{d}` are the weekday, year, month and day. Text inside the braces stays
// with its field, and text between fields is dropped with the field before it.

const host = require("../host");

const NBSP = "\u00a0";

/** @param {string} unit */
const numberedMonths = (unit) => Array.from({ length: 12 }, (_, index) => `${index + 1}${unit}`).join(" ");

const EN_US = {
  tag: "en-US",
  months: "January February March April May June July August September October November December",
  /** Empty where they are the first three letters. */
  shortMonths: "",
  weekdays: "Sunday Monday Tuesday Wednesday Thursday Friday Saturday",
  shortWeekdays: "",
  numericDate: "{W}, {M}/{d}/{y}",
  textDate: "{W}, {M} {d}, {y}",
  /** Empty where a short month name makes no difference. */
  shortTextDate: "",
  /** The fields that have two digits even when asked for as `numeric`. `H` is the hour on a 24-hour clock. */
  padded: "H",
  /** The fields that have two digits in the short date style. */
  shortStyle: "y",
  /** The same for the medium style, where that is all numbers. */
  mediumStyle: "",
  beforeTime: ", ",
  beforeTimeInText: ", ",
  beforeTimeInLongText: " at ",
  hour12: true,
  periods: ["AM", "PM"],
  /** What separates the period from the time, where the period comes first. @type {string | undefined} */
  afterPeriod: undefined,
  group: ",",
  decimal: ".",
  minus: "-",
  /** The fewest digits that a number must have to be grouped. */
  groupFrom: 4,
  percent: "#%",
  currency: "¤#",
  /** @type {Record<string, string>} */
  symbols: { USD: "$" },
};

/** @typedef {typeof EN_US} Locale */

const BRITISH = { numericDate: "{W}, {d}/{M}/{y}", textDate: "{W}, {d} {M} {y}", padded: "HMd", periods: ["am", "pm"] };
const CONTINENTAL = {
  hour12: false,
  padded: "HMd",
  numericDate: "{W} {d}/{M}/{y}",
  textDate: "{W} {d} {M} {y}",
  shortStyle: "Md",
  group: ".",
  decimal: ",",
  currency: `#${NBSP}¤`,
  symbols: {},
};
const EAST_ASIAN = {
  hour12: false,
  months: numberedMonths("月"),
  numericDate: "{y}/{M}/{d}{W}",
  textDate: "{y年}{M}{d日}{W}",
  shortStyle: "",
  beforeTime: " ",
  beforeTimeInText: " ",
  beforeTimeInLongText: " ",
  afterPeriod: "",
  symbols: {},
};
const CHINESE = {
  ...EAST_ASIAN,
  weekdays: "星期日 星期一 星期二 星期三 星期四 星期五 星期六",
  shortWeekdays: "周日 周一 周二 周三 周四 周五 周六",
  periods: ["上午", "下午"],
};

/** The first entry for a language serves its other regions. @type {Record<string, Partial<Locale>>} */
const LOCALES = {
  "en-US": {},
  "en-GB": { ...BRITISH, hour12: false, shortStyle: "Md", symbols: {} },
  "en-AU": { ...BRITISH, symbols: { AUD: "$", USD: "USD" } },
  "en-IN": { ...BRITISH, padded: "H", shortStyle: "yMd" },
  "en-CA": {
    numericDate: "{W}, {y}-{M}-{d}",
    padded: "HMd",
    shortStyle: "Md",
    periods: ["a.m.", "p.m."],
    symbols: { CAD: "$" },
  },
  "de-DE": {
    ...CONTINENTAL,
    months: "Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
    shortMonths: "Jan. Feb. März Apr. Mai Juni Juli Aug. Sept. Okt. Nov. Dez.",
    weekdays: "Sonntag Montag Dienstag Mittwoch Donnerstag Freitag Samstag",
    shortWeekdays: "So. Mo. Di. Mi. Do. Fr. Sa.",
    numericDate: "{W}, {d.}{M.}{y}",
    textDate: "{W}, {d.} {M} {y}",
    padded: "H",
    shortStyle: "yMd",
    mediumStyle: "Md",
    beforeTimeInLongText: " um ",
    percent: `#${NBSP}%`,
    symbols: { USD: "$" },
  },
  "es-ES": {
    ...CONTINENTAL,
    months: "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    weekdays: "domingo lunes martes miércoles jueves viernes sábado",
    textDate: "{W}, {d} de {M} de {y}",
    shortTextDate: "{W}, {d} {M} {y}",
    padded: "",
    shortStyle: "y",
    beforeTimeInLongText: ", ",
    periods: [`a.${NBSP}m.`, `p.${NBSP}m.`],
    groupFrom: 5,
    percent: `#${NBSP}%`,
  },
  "fr-FR": {
    ...CONTINENTAL,
    months: "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    shortMonths: "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.",
    weekdays: "dimanche lundi mardi mercredi jeudi vendredi samedi",
    shortWeekdays: "dim. lun. mar. mer. jeu. ven. sam.",
    beforeTime: " ",
    beforeTimeInLongText: " à ",
    group: "\u202f",
    percent: `#${NBSP}%`,
    symbols: { USD: "$US" },
  },
  "it-IT": {
    ...CONTINENTAL,
    months: "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    weekdays: "domenica lunedì martedì mercoledì giovedì venerdì sabato",
    shortStyle: "yMd",
    beforeTimeInLongText: " alle ore ",
    groupFrom: 5,
    symbols: { USD: "USD" },
  },
  "nl-NL": {
    ...CONTINENTAL,
    months: "januari februari maart april mei juni juli augustus september oktober november december",
    shortMonths: "jan feb mrt apr mei jun jul aug sep okt nov dec",
    weekdays: "zondag maandag dinsdag woensdag donderdag vrijdag zaterdag",
    shortWeekdays: "zo ma di wo do vr za",
    numericDate: "{W} {d}-{M}-{y}",
    padded: "H",
    beforeTimeInLongText: " om ",
    periods: ["a.m.", "p.m."],
    currency: `¤${NBSP}#`,
  },
  "pt-BR": {
    ...CONTINENTAL,
    months: "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    shortMonths: "jan. fev. mar. abr. mai. jun. jul. ago. set. out. nov. dez.",
    weekdays: "domingo segunda-feira terça-feira quarta-feira quinta-feira sexta-feira sábado",
    shortWeekdays: "dom. seg. ter. qua. qui. sex. sáb.",
    textDate: "{W}, {d} de {M} de {y}",
    beforeTimeInLongText: " às ",
    currency: `¤${NBSP}#`,
  },
  "ru-RU": {
    ...CONTINENTAL,
    months: "января февраля марта апреля мая июня июля августа сентября октября ноября декабря",
    shortMonths: "янв. февр. мар. апр. мая июн. июл. авг. сент. окт. нояб. дек.",
    weekdays: "воскресенье понедельник вторник среда четверг пятница суббота",
    shortWeekdays: "вс пн вт ср чт пт сб",
    numericDate: "{W}, {d}.{M}.{y}",
    textDate: "{W}, {d} {M} {y г.}",
    beforeTimeInLongText: " в ",
    group: NBSP,
    percent: `#${NBSP}%`,
    symbols: { USD: "$", RUB: "₽" },
  },
  "sv-SE": {
    ...CONTINENTAL,
    months: "januari februari mars april maj juni juli augusti september oktober november december",
    shortMonths: "jan. feb. mars apr. maj juni juli aug. sep. okt. nov. dec.",
    weekdays: "söndag måndag tisdag onsdag torsdag fredag lördag",
    shortWeekdays: "sön mån tis ons tors fre lör",
    numericDate: "{W} {y}-{M}-{d}",
    beforeTime: " ",
    beforeTimeInText: " ",
    beforeTimeInLongText: " kl. ",
    periods: ["fm", "em"],
    group: NBSP,
    minus: "\u2212",
    percent: `#${NBSP}%`,
    symbols: { SEK: "kr" },
  },
  "zh-CN": { ...CHINESE, symbols: { CNY: "¥", JPY: "JP¥" } },
  "zh-TW": {
    ...CHINESE,
    hour12: true,
    beforeTime: "\u2009",
    shortWeekdays: CHINESE.shortWeekdays.replaceAll("周", "週"),
    symbols: { TWD: "$" },
  },
  "ja-JP": {
    ...EAST_ASIAN,
    weekdays: "日曜日 月曜日 火曜日 水曜日 木曜日 金曜日 土曜日",
    shortWeekdays: "(日) (月) (火) (水) (木) (金) (土)",
    padded: "",
    shortStyle: "Md",
    mediumStyle: "Md",
    periods: ["午前", "午後"],
    symbols: { USD: "$", JPY: "￥" },
  },
  "ko-KR": {
    ...EAST_ASIAN,
    months: numberedMonths("월"),
    weekdays: "일요일 월요일 화요일 수요일 목요일 금요일 토요일",
    shortWeekdays: "(일) (월) (화) (수) (목) (금) (토)",
    numericDate: "{y.} {M.} {d.} {W}",
    textDate: "{y년} {M} {d일} {W}",
    shortStyle: "y",
    mediumStyle: "-",
    hour12: true,
    periods: ["오전", "오후"],
    afterPeriod: " ",
  },
};

/** @type {Set<string>} */
const reported = new Set();

/** @param {string} tag */
function knownTag(tag) {
  const [language, region] = tag.toLowerCase().split("-");
  const tags = Object.keys(LOCALES);
  return (
    tags.find((known) => known.toLowerCase() === `${language}-${region}`) ??
    tags.find((known) => known.startsWith(`${language}-`))
  );
}

/** @param {unknown} requested a tag, a list of them, or nothing @returns {Locale} */
function findLocale(requested) {
  const tags = [requested ?? []]
    .flat()
    .map(String)
    .filter((tag) => tag !== "default");
  const tag = tags.map(knownTag).find(Boolean);
  if (!tag && tags.length > 0 && !reported.has(tags[0])) {
    reported.add(tags[0]);
    host.log("warn", `the locale ${tags[0]} is not available in this JavaScript runtime; en-US is used instead`);
  }
  return tag ? { ...EN_US, ...LOCALES[tag], tag } : EN_US;
}

/** @param {unknown} requested */
const supportedLocalesOf = (requested) => [requested ?? []].flat().map(String).filter(knownTag);

module.exports = { findLocale, supportedLocalesOf };

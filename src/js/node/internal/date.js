// `Date`, reading the formats that Node reads. Boa's takes little beyond the strict ISO one.

const { EngineDate } = require("./globals");

const MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/** @type {Record<string, number>} */
const ZONE_HOURS = {
  z: 0,
  ut: 0,
  utc: 0,
  gmt: 0,
  est: -5,
  edt: -4,
  cst: -6,
  cdt: -5,
  mst: -7,
  mdt: -6,
  pst: -8,
  pdt: -7,
};
const TIME =
  /(?:t|\b)(\d{1,2}):(\d\d?)(?::(\d\d?)(?:\.(\d+))?)?\s*(am|pm)?\s*(z|utc?|gmt|[ecmp][sd]t)?\s*(?:([+-])(\d\d?):?(\d\d)?)?/;

/** @param {string} text @returns {{ year: number, month: number, day: number, utc: boolean } | undefined} */
function readDay(text) {
  const words = text.match(/[a-z]+/g) ?? [];
  const numbers = text.match(/\d+/g) ?? [];
  const named = words.map((word) => MONTHS.indexOf(word.slice(0, 3))).find((index) => index >= 0);
  // Words before the date, such as the day of the week, are ignored. After it only a month or UTC makes sense.
  const later = text.replace(/^\D*/, "").match(/[a-z]+/g) ?? [];
  if (later.some((word) => !MONTHS.includes(word.slice(0, 3)) && ZONE_HOURS[word] !== 0)) return undefined;
  if (numbers.length === 0 || numbers.length > (named === undefined ? 3 : 2)) return undefined;

  const values = numbers.map(Number);
  const [year = 2001] = values[0] > 31 ? values.splice(0, 1) : values.splice(named === undefined ? 2 : 1, 1);
  const month = named ?? (values.shift() ?? 1) - 1;
  const day = values.shift() ?? 1;
  if (month < 0 || month > 11 || day < 1 || day > 31) return undefined;
  const century = year < 50 ? 2000 : year < 100 ? 1900 : 0;
  return { year: year + century, month, day, utc: later.some((word) => word in ZONE_HOURS) };
}

/** @param {string} written */
function parseLoosely(written) {
  const text = written
    .toLowerCase()
    .replace(/\(.*\)/, " ")
    // Git puts the year between the time and the offset.
    .replace(/(:\d\d) (\d{4}) ([+-]\d{4})/, "$1 $3 $2");
  const [, hour = "0", minute = "0", second = "0", fraction = "", half, zone, sign, zoneHour, zoneMinute = "0"] =
    TIME.exec(text) ?? [];
  const date = readDay(text.replace(TIME, " "));
  if (!date || +hour > (half ? 12 : 24) || +minute > 59 || +second > 59) return NaN;
  const hours = half ? (+hour % 12) + (half === "pm" ? 12 : 0) : +hour;
  const milliseconds = +fraction.padEnd(3, "0").slice(0, 3);
  const fields = /** @type {const} */ ([date.year, date.month, date.day, hours, +minute, +second, milliseconds]);
  if (!zone && !sign && !date.utc) return new EngineDate(...fields).getTime();
  const offsetMinutes = sign ? +`${sign}1` * (+zoneHour * 60 + +zoneMinute) : ZONE_HOURS[zone ?? "utc"] * 60;
  return EngineDate.UTC(...fields) - offsetMinutes * 60_000;
}

/** @param {string} text */
function parse(text) {
  const strict = EngineDate.parse(text);
  return Number.isNaN(strict) ? parseLoosely(String(text)) : strict;
}

/** @param {unknown[]} fields */
function Date(...fields) {
  if (!new.target) return EngineDate();
  const given = fields.length === 1 && typeof fields[0] === "string" ? [parse(fields[0])] : fields;
  return Reflect.construct(EngineDate, given, new.target);
}

for (const [name, value] of Object.entries({ parse, now: EngineDate.now, UTC: EngineDate.UTC })) {
  Object.defineProperty(Date, name, { value, writable: true, configurable: true });
}
Object.defineProperty(Date, "prototype", { value: EngineDate.prototype });
EngineDate.prototype.constructor = Date;

module.exports = { Date };

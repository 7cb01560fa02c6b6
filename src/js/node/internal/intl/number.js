// `Intl.NumberFormat`, and `toLocaleString` of numbers.

const { findLocale } = require("./locales");

/** @typedef {Record<string, any>} Options */

/** @type {Record<string, string>} */
const SYMBOLS = {
  USD: "US$",
  EUR: "€",
  GBP: "£",
  JPY: "¥",
  CNY: "CN¥",
  INR: "₹",
  KRW: "₩",
  BRL: "R$",
  CAD: "CA$",
  AUD: "A$",
  HKD: "HK$",
  MXN: "MX$",
  NZD: "NZ$",
  TWD: "NT$",
  ILS: "₪",
  VND: "₫",
};
const WHOLE_CURRENCIES = ["JPY", "KRW", "VND", "CLP", "ISK"];
const COMPACT_UNITS = { short: ["", "K", "M", "B", "T"], long: ["", " thousand", " million", " billion", " trillion"] };

/** A number as its decimal digits, and how many of them come before the point. @typedef {{ digits: string, point: number }} Decimal */

/** @param {number | bigint} magnitude @returns {Decimal} */
function decimalOf(magnitude) {
  if (typeof magnitude === "bigint") return { digits: String(magnitude), point: String(magnitude).length };
  const [digits, exponent] = magnitude.toExponential().split("e");
  return { digits: digits.replace(".", ""), point: Number(exponent) + 1 };
}

/** Rounds half up on the decimal digits, so that 1.005 gives 1.01. @param {Decimal} decimal @param {number} places */
function round({ digits, point }, places) {
  const kept = point + places;
  const scaled = BigInt(kept > 0 ? digits.padEnd(kept, "0").slice(0, kept) : 0) + (digits[kept] >= "5" ? 1n : 0n);
  if (places <= 0) return [String(scaled * 10n ** BigInt(-places)), ""];
  const text = String(scaled).padStart(places + 1, "0");
  return [text.slice(0, -places), text.slice(-places)];
}

class NumberFormat {
  #locale;
  /** @type {Options} */
  #options;

  /** @param {unknown} [locales] @param {Options} [options] */
  constructor(locales, options = {}) {
    const { style = "decimal", notation = "standard" } = options;
    if (style === "unit" || !["standard", "compact"].includes(notation)) {
      throw require("../errors").unavailable(
        `Intl.NumberFormat with ${style === "unit" ? "units" : `${notation} notation`}`,
      );
    }
    if (style === "currency" && !options.currency)
      throw new TypeError("Currency code is required with currency style.");
    const currency = options.currency?.toUpperCase();
    const cents = style === "currency" && notation === "standard" && !WHOLE_CURRENCIES.includes(currency) ? 2 : 0;
    const minimumFractionDigits =
      options.minimumFractionDigits ?? Math.min(cents, options.maximumFractionDigits ?? cents);
    const maximumFractionDigits =
      options.maximumFractionDigits ?? Math.max(style === "decimal" ? 3 : cents, minimumFractionDigits);
    const brief =
      notation === "compact" && (options.maximumFractionDigits ?? options.minimumFractionDigits) === undefined;
    this.#locale = findLocale(locales);
    this.#options = { ...options, style, notation, currency, minimumFractionDigits, maximumFractionDigits, brief };
  }

  /** @param {Decimal} decimal */
  #round(decimal) {
    const { maximumSignificantDigits, maximumFractionDigits, brief } = this.#options;
    if (maximumSignificantDigits) return round(decimal, maximumSignificantDigits - decimal.point);
    return round(decimal, brief ? Math.max(0, 2 - decimal.point) : maximumFractionDigits);
  }

  /** @param {number | bigint} magnitude */
  #digits(magnitude) {
    const [options, locale] = [this.#options, this.#locale];
    const decimal = decimalOf(magnitude);
    if (options.style === "percent" && magnitude > 0) decimal.point += 2;
    const units = COMPACT_UNITS[options.compactDisplay === "long" ? "long" : "short"];
    let unit = 0;
    while (options.notation === "compact" && unit < units.length - 1 && this.#round(decimal)[0].length > 3) {
      decimal.point -= 3;
      unit++;
    }
    const [digits, decimals] = this.#round(decimal);
    const whole = digits.padStart(options.minimumIntegerDigits ?? 1, "0");
    const fraction = decimals
      .replace(/0+$/, "")
      .padEnd(options.maximumSignificantDigits ? 0 : options.minimumFractionDigits, "0");
    const grouped = options.useGrouping !== false && whole.length >= locale.groupFrom;
    const gaps = locale.tag === "en-IN" ? /\B(?=(\d\d)*\d{3}$)/g : /\B(?=(\d{3})+$)/g;
    return (
      (grouped ? whole.replace(gaps, locale.group) : whole) + (fraction && locale.decimal + fraction) + units[unit]
    );
  }

  /** @param {string} digits */
  #decorate(digits) {
    const [{ style, currency, currencyDisplay }, locale] = [this.#options, this.#locale];
    if (style === "percent") return locale.percent.replace("#", digits);
    if (style !== "currency") return digits;
    const usual = currencyDisplay === "code" ? currency : (locale.symbols[currency] ?? SYMBOLS[currency] ?? currency);
    const symbol = currencyDisplay === "narrowSymbol" ? usual.replace(/^[A-Z]+(?=[$¥])/, "") : usual;
    const pattern = /[A-Z]$/.test(symbol) ? locale.currency.replace("¤#", "¤\u00a0#") : locale.currency;
    return pattern.replace("#", digits).replace("¤", () => symbol);
  }

  /** @param {unknown} value */
  format = (value) => {
    const number = typeof value === "bigint" ? value : Number(value);
    const negative = number < 0 || Object.is(number, -0);
    const magnitude = negative ? -number : number;
    const digits = Number.isNaN(number) ? "NaN" : magnitude === Infinity ? "∞" : this.#digits(magnitude);
    const { signDisplay } = this.#options;
    const unsigned = signDisplay === "never" || (signDisplay === "exceptZero" && !/[1-9∞]/.test(digits));
    const sign = negative ? this.#locale.minus : signDisplay === "always" || signDisplay === "exceptZero" ? "+" : "";
    return (unsigned ? "" : sign) + this.#decorate(digits);
  };

  resolvedOptions() {
    const { style, notation, currency, minimumFractionDigits, maximumFractionDigits } = this.#options;
    return { locale: this.#locale.tag, style, notation, currency, minimumFractionDigits, maximumFractionDigits };
  }
}

/** @param {number | bigint} number @param {unknown} [locales] @param {Options} [options] */
const localeNumber = (number, locales, options) => new NumberFormat(locales, options).format(number);

module.exports = { NumberFormat, localeNumber };

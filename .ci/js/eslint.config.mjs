// Paths are relative to the repository's root, where `run` starts ESLint.

import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

const BUILTINS = "src/js/node/**";
const PAGE = "src/server/inspector/page/**";

export default [
  // What is under a `broken` folder is there to test error messages.
  { ignores: ["**/node_modules/", "target/", "tests/**/broken/"] },
  js.configs.recommended,
  { files: ["**/*.{ts,mts,cts}"], languageOptions: { parser: typescript.parser } },
  { rules: { "no-unused-vars": ["error", { argsIgnorePattern: "^_" }] } },
  {
    files: ["**/*.{ts,mts,cts}"],
    plugins: { typescript: typescript.plugin },
    // ESLint's own versions of these rules do not know types.
    rules: {
      "no-undef": "off",
      "no-redeclare": "off",
      "no-unused-vars": "off",
      "typescript/no-unused-vars": ["error", { argsIgnorePattern: "^_" }],
    },
  },
  { ignores: [BUILTINS, PAGE], languageOptions: { globals: globals.node } },
  { files: [`${PAGE}/*.js`, "tests/browser/*.mjs"], languageOptions: { globals: globals.browser } },
  {
    files: [`${PAGE}/*.js`],
    rules: {
      eqeqeq: "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc"].map((property) => ({
          property,
          message: "Data may reach the page only as text nodes.",
        })),
      ],
    },
  },
  // Its types are global, so their uses are in other files.
  { files: [`${PAGE}/*.d.ts`], rules: { "typescript/no-unused-vars": "off" } },
  {
    // A built-in sees the language and `require`. Anything else it must import.
    files: [`${BUILTINS}/*.js`],
    languageOptions: { sourceType: "commonjs" },
    rules: { eqeqeq: "error", "prefer-const": "error", "no-var": "error", "max-lines": ["error", 450] },
  },
];

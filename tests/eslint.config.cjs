// For every script in the repository. `.ci/lint-scripts` runs it.
const { configs } = require("@eslint/js");
const { browser, node } = require("globals");

module.exports = [
  configs.recommended,
  { ignores: ["console/**"], languageOptions: { globals: node } },
  { files: ["console/**/*.js"], languageOptions: { globals: browser } },
];

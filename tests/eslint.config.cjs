// For every script in the repository. `.ci/lint-scripts` runs it.
const { configs } = require("@eslint/js");
const { browser, node } = require("globals");

module.exports = [
  configs.recommended,
  { ignores: ["*/assets/**"], languageOptions: { globals: node } },
  { files: ["*/assets/**/*.js"], languageOptions: { globals: browser } },
];

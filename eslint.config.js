const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  {
    files: ["internal/**/*.js", "eslint.config.js"],
    languageOptions: { sourceType: "commonjs", globals: globals.node },
  },
  {
    files: ["bridges/typescript/**/*.js", "examples/*/*.js", "bridges/**/testdata/*.mjs"],
    languageOptions: { globals: globals.nodeBuiltin },
  },
  {
    files: ["bridges/server/internal/console/page/*.js"],
    languageOptions: { globals: globals.browser },
  },
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { ignores: ["bridges/typescript/dist/gen"] },
];

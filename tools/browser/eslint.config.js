import js from "@eslint/js";

const readonly = (...names) => Object.fromEntries(names.map((name) => [name, "readonly"]));

// Paths are from the repository's root, where `npm run lint` starts eslint.
export default [
  js.configs.recommended,
  { rules: { curly: "error", eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  // tsc knows the browser's globals, and checks the names in this file.
  { files: ["assets/page.js"], rules: { "no-undef": "off" } },
  { files: ["tools/browser/*.js"], languageOptions: { globals: readonly("URL", "document", "fetch", "navigator", "process", "window") } },
];

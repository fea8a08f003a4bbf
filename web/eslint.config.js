import js from "@eslint/js";
import globals from "globals";

const parsesMarkup = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...parsesMarkup.map((property) => ({ property, message: "Users' text must stay text." })),
      ],
    },
  },
];

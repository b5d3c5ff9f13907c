// A message exit that rejects a message unless its body matches a JSON Schema (draft 2020-12).
//
// It needs a package, so run `npm install --prefix . ajv` in the folder that holds this file. The
// sandbox must let it read the schema:
//
//     message_exits = [
//       { name = "validate", schema = "order.json", isolate = { read = ["order.json"] } },
//     ]

import { readFileSync } from "node:fs";
import { Ajv2020 } from "ajv/dist/2020.js";
import { Close, Reject } from "xmitq-exit";

export const settings = ["schema"];

const ajv = new Ajv2020();
/** @type {import("ajv").ValidateFunction} */
let isValid;

/** @param {string} text */
function parseJson(text) {
  return JSON.parse(text.replace(/^\ufeff/, ""));
}

/** @type {import("xmitq-exit").OnInit} */
export function onInit(context) {
  const path = context.setting("schema");
  if (!path) throw new Close("`schema` must be the path of a JSON Schema");
  isValid = ajv.compile(parseJson(readFileSync(path, "utf8")));
}

/** @type {import("xmitq-exit").OnMessage} */
export function onMessage(context, message) {
  let body;
  try {
    body = parseJson(message.text);
  } catch {
    throw new Reject("the body is not JSON");
  }
  if (!isValid(body)) throw new Reject(ajv.errorsText(isValid.errors, { dataVar: "body" }));
}

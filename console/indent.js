// Indents JSON and XML for reading. Only white space changes, so no digit of a number is lost.

/** Deeper levels get no more indentation, which keeps the result in proportion to the text. */
const MAX_DEPTH = 24;

/** @param {number} depth */
const newLine = (depth) => `\n${"  ".repeat(Math.max(0, Math.min(depth, MAX_DEPTH)))}`;

/**
 * Returns undefined if the text is not a JSON object or array.
 * @param {string} text
 */
export function indentJson(text) {
  if (!/^\s*[[{]/.test(text)) return undefined;
  try {
    JSON.parse(text.trim());
  } catch {
    return undefined;
  }
  let depth = 0;
  let isInString = false;
  return text.trim().replace(/\\.|"|\{\s*\}|\[\s*\]|[[\]{},:]|\s+/g, (token) => {
    if (token === '"') isInString = !isInString;
    if (isInString || token === '"') return token;
    if (token === "{" || token === "[") return token + newLine(++depth);
    if (token === "}" || token === "]") return newLine(--depth) + token;
    if (token === ",") return token + newLine(depth);
    return token === ":" ? ": " : token.replace(/\s+/, "");
  });
}

/**
 * Returns undefined if the text does not look like XML. The text is never parsed as markup.
 * @param {string} text
 */
export function indentXml(text) {
  if (!/^\s*<[?!\w]/.test(text) || !text.trimEnd().endsWith(">")) return undefined;
  // Each alternative also ends at the end of the text, so that no input is searched twice.
  const token = /<!--[^]*?(?:-->|$)|<!\[CDATA\[[^]*?(?:\]\]>|$)|<[^>]*>?|[^<]+/g;
  let depth = 0;
  let isInline = true;
  const indented = text.trim().replace(token, (piece) => {
    if (!piece.trim()) return "";
    if (!piece.startsWith("<") || piece.startsWith("<![CDATA[")) return piece;
    const isEnd = piece.startsWith("</");
    const isStart = /^<[^/?!]/.test(piece) && !piece.endsWith("/>");
    // An element that holds only text stays on one line.
    const prefix = isEnd && isInline ? "" : newLine(isEnd ? depth - 1 : depth);
    depth += Number(isStart) - Number(isEnd);
    isInline = isStart;
    return prefix + piece;
  });
  return depth === 0 ? indented.trimStart() : undefined;
}

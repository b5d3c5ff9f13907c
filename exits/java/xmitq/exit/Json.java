package xmitq.exit;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Reads and writes the protocol's JSON, which the JDK cannot. It reads only what the agent has
 * written, so it does not look for mistakes.
 */
final class Json {
    private static final String SEPARATORS = " \t\r\n,:";

    private final String text;
    private int at;

    private Json(String text) {
        this.text = text;
    }

    static Map<String, Object> readObject(byte[] bytes) {
        return asObject(new Json(new String(bytes, StandardCharsets.UTF_8)).value());
    }

    @SuppressWarnings("unchecked") // Every map that `value` makes has these types.
    static Map<String, Object> asObject(Object value) {
        return (Map<String, Object>) value;
    }

    static byte[] write(Object value) {
        StringBuilder out = new StringBuilder();
        write(value, out);
        return out.toString().getBytes(StandardCharsets.UTF_8);
    }

    private Object value() {
        char first = peek();
        if (first == '"') {
            return string();
        }
        if (first == '{') {
            Map<String, Object> members = new LinkedHashMap<>();
            for (at++; peek() != '}'; ) {
                members.put(string(), value());
            }
            at++;
            return members;
        }
        if (first == '[') {
            List<Object> elements = new ArrayList<>();
            for (at++; peek() != ']'; ) {
                elements.add(value());
            }
            at++;
            return elements;
        }
        return literal();
    }

    /** Moves to the next token, and returns its first character. */
    private char peek() {
        while (SEPARATORS.indexOf(text.charAt(at)) >= 0) {
            at++;
        }
        return text.charAt(at);
    }

    private Object literal() {
        int start = at;
        while (Character.isLetterOrDigit(text.charAt(at)) || "+-.".indexOf(text.charAt(at)) >= 0) {
            at++;
        }
        String word = text.substring(start, at);
        return switch (word) {
            case "null" -> null;
            case "true", "false" -> Boolean.valueOf(word);
            // The protocol's bare numbers are all small enough for this.
            default -> Double.valueOf(word);
        };
    }

    private String string() {
        StringBuilder out = new StringBuilder();
        for (at++; text.charAt(at) != '"'; at++) {
            if (text.charAt(at) != '\\') {
                out.append(text.charAt(at));
            } else if (text.charAt(++at) == 'u') {
                out.append((char) Integer.parseInt(text, at + 1, at + 5, 16));
                at += 4;
            } else {
                int control = "bfnrt".indexOf(text.charAt(at));
                out.append(control >= 0 ? "\b\f\n\r\t".charAt(control) : text.charAt(at));
            }
        }
        at++;
        return out.toString();
    }

    private static void write(Object value, StringBuilder out) {
        String separator = "";
        if (value instanceof String string) {
            writeString(string, out);
        } else if (value instanceof Map<?, ?> members) {
            out.append('{');
            for (Map.Entry<?, ?> member : members.entrySet()) {
                writeString(String.valueOf(member.getKey()), out.append(separator));
                write(member.getValue(), out.append(':'));
                separator = ",";
            }
            out.append('}');
        } else if (value instanceof Collection<?> elements) {
            out.append('[');
            for (Object element : elements) {
                write(element, out.append(separator));
                separator = ",";
            }
            out.append(']');
        } else {
            out.append(value);
        }
    }

    private static void writeString(String string, StringBuilder out) {
        out.append('"');
        for (char c : string.toCharArray()) {
            if (c < ' ') {
                out.append(c < 0x10 ? "\\u000" : "\\u00").append(Integer.toHexString(c));
            } else {
                out.append(c == '"' || c == '\\' ? "\\" : "").append(c);
            }
        }
        out.append('"');
    }
}

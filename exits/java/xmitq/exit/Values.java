package xmitq.exit;

import java.time.Instant;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.UUID;

/** Converts the values of headers and properties to and from their form in JSON. */
final class Values {
    /** The protocol's name for each class whose text is that of {@code toString}. */
    private static final Map<Class<?>, String> TYPES = Map.of(
            Byte.class, "i8",
            Short.class, "i16",
            Integer.class, "i32",
            Long.class, "i64",
            Float.class, "f32",
            Double.class, "f64",
            UUID.class, "uuid");

    private Values() {}

    static Object decode(Object json) {
        if (!(json instanceof List<?> pair)) {
            return json;
        }
        String type = (String) pair.get(0);
        String text = (String) pair.get(1);
        return switch (type) {
            case "i8" -> Byte.valueOf(text);
            case "i16" -> Short.valueOf(text);
            case "i32" -> Integer.valueOf(text);
            case "i64", "u8", "u16", "u32" -> Long.valueOf(text);
            case "u64" -> Long.parseUnsignedLong(text) < 0 ? new Typed(type, text) : Long.valueOf(text);
            case "f32" -> Float.valueOf(text);
            case "f64" -> Double.valueOf(text);
            case "bytes" -> HexFormat.of().parseHex(text);
            case "uuid" -> UUID.fromString(text);
            case "timestamp" -> Instant.ofEpochMilli(Long.parseLong(text));
            default -> new Typed(type, text);
        };
    }

    static Object encode(String name, Object value) {
        if (value == null || value instanceof Boolean || value instanceof String) {
            return value;
        } else if (TYPES.containsKey(value.getClass())) {
            return List.of(TYPES.get(value.getClass()), value.toString());
        } else if (value instanceof byte[] bytes) {
            return List.of("bytes", HexFormat.of().formatHex(bytes));
        } else if (value instanceof Instant time) {
            return List.of("timestamp", Long.toString(time.toEpochMilli()));
        } else if (value instanceof Typed typed) {
            return List.of(typed.type(), typed.text());
        }
        throw new IllegalArgumentException("`" + name + "` cannot hold a " + value.getClass().getName()
                + "; use a String, a boxed primitive, a byte[], a UUID, an Instant or null");
    }
}

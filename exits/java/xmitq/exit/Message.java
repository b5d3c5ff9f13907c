package xmitq.exit;

import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** A message. Its changes take effect when {@link MessageExit#onMessage} returns. */
public final class Message {
    /** Many exits read only the body, so this is parsed when it is first needed. */
    private final byte[] encoded;
    private final byte[] originalBody;
    private Map<String, Object> json;
    private byte[] body;
    private final Map<String, Object> changedHeaders = new LinkedHashMap<>();
    private final Map<String, Object> changedProperties = new LinkedHashMap<>();
    private final Set<String> removedProperties = new LinkedHashSet<>();

    Message(byte[] encoded, byte[] body) {
        this.encoded = encoded;
        this.originalBody = body;
    }

    /** Returns the body, as it is sent. Changing the array's bytes changes the message. */
    public byte[] body() {
        if (body == null) {
            body = originalBody.clone();
        }
        return body;
    }

    /** Replaces the body with a copy of these bytes. */
    public void setBody(byte[] bytes) {
        body = bytes.clone();
    }

    /** Returns the body as UTF-8, and rejects a message whose body is anything else. */
    public String text() {
        String text;
        try {
            ByteBuffer bytes = ByteBuffer.wrap(body == null ? originalBody : body);
            text = StandardCharsets.UTF_8.newDecoder().decode(bytes).toString();
        } catch (CharacterCodingException invalid) {
            text = null;
        }
        if (hasOtherCharset() && (text == null || text.chars().anyMatch(c -> c == 0 || c > 0x7f))) {
            throw new Reject("the body is not in UTF-8; list the exit `convert` before this one");
        } else if (text == null) {
            throw new Reject("the body is not UTF-8 text");
        }
        return text;
    }

    /** Replaces the body with text in UTF-8. */
    public void setText(String text) {
        byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
        if (!Arrays.equals(bytes, body == null ? originalBody : body) && hasOtherCharset()) {
            setHeader(Header.CHARSET, "UTF-8");
        }
        body = bytes;
    }

    private boolean hasOtherCharset() {
        String charset = header(Header.CHARSET);
        return charset != null && !charset.matches("(?i)utf-?8|1208");
    }

    /** Returns where the message will be put, as "QUEUE@AGENT" or "QUEUE". */
    public String destination() {
        return header(Header.DESTINATION);
    }

    /** Sends the message somewhere else. */
    public void setDestination(String address) {
        setHeader(Header.DESTINATION, address);
    }

    /** Returns a header, or null if the message does not have it. */
    public <T> T header(Header<T> header) {
        Object value = Values.decode(part("headers").get(header.name()));
        // A sender may choose a number so large that only the bits of a long can hold it.
        if (header.type() == Long.class && value instanceof Typed large) {
            value = Long.parseUnsignedLong(large.text());
        }
        return header.type().cast(value);
    }

    /** Sets a header. Null clears it. */
    public <T> void setHeader(Header<T> header, T value) {
        Object encodedValue = Values.encode(header.name(), value);
        part("headers").put(header.name(), encodedValue);
        changedHeaders.put(header.name(), encodedValue);
    }

    /** Returns the names of the properties, in their order. */
    public List<String> propertyNames() {
        return List.copyOf(part("properties").keySet());
    }

    /**
     * Returns a property, or null if the message does not have it. A value is a String, a boxed
     * primitive, a byte[], a UUID, an Instant, a {@link Typed} or null. Unsigned numbers are Longs.
     */
    public Object property(String name) {
        return Values.decode(part("properties").get(name));
    }

    /** Sets a property, to a value of one of the types that {@link #property} returns. */
    public void setProperty(String name, Object value) {
        Object encodedValue = Values.encode(name, value);
        part("properties").put(name, encodedValue);
        changedProperties.put(name, encodedValue);
    }

    /** Removes a property, if the message has it. */
    public void removeProperty(String name) {
        if (part("properties").keySet().remove(name)) {
            changedProperties.remove(name);
            removedProperties.add(name);
        }
    }

    private Map<String, Object> part(String name) {
        if (json == null) {
            json = Json.readObject(encoded);
        }
        return Json.asObject(json.get(name));
    }

    /** Adds what a hook has changed to its answer. */
    Answer withChanges(Answer answer) {
        if (!changedHeaders.isEmpty() || !changedProperties.isEmpty() || !removedProperties.isEmpty()) {
            answer.with("changes", Map.of(
                    "headers", changedHeaders, "properties", changedProperties, "remove", removedProperties));
        }
        return body == null || Arrays.equals(body, originalBody) ? answer : answer.withData(body);
    }
}

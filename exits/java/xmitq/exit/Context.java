package xmitq.exit;

import java.nio.file.Path;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import xmitq.exit.Connection.Request;

/** The channel and its connection, the exit's settings, and the agent's log. */
public final class Context {
    private final Request init;
    private final List<String> declared;
    private final Connection connection;
    /** The request {@code connected}, which is empty until that request has come. */
    Request connected = new Request(Map.of("binding", ""), List.of());
    String user;
    /** These members are added to the answer of the running call. */
    final Map<String, Object> extras = new HashMap<>();

    Context(Request init, List<String> declared, Connection connection) {
        this.init = init;
        this.declared = declared;
        this.connection = connection;
    }

    /** Returns the exit's name in the configuration. */
    public String name() {
        return init.text("name");
    }

    /** Returns what the exit is configured as: "security", "segment", "message" or "retry". */
    public String kind() {
        return init.text("kind");
    }

    /** Returns this agent's name. */
    public String manager() {
        return init.text("manager");
    }

    /** Returns the partner's name. Only TLS or a security exit verifies it. */
    public String partner() {
        return init.text("partner");
    }

    /** Returns the channel's name. */
    public String channel() {
        return init.text("channel");
    }

    /** Returns the channel's type at this end, such as "sender". */
    public String channelType() {
        return init.text("channel_type");
    }

    /** Returns whether messages leave this end. */
    public boolean sends() {
        return init.flag("sends");
    }

    /** Returns whether this end opened the connection. */
    public boolean dialled() {
        return init.flag("dialled");
    }

    /** Returns whether this is {@code xmitq check} or {@code xmitq reload}, with no connection. */
    public boolean checking() {
        return init.flag("checking");
    }

    /** Returns the partner's IP address, or null while {@link #checking}. */
    public String address() {
        return init.text("address");
    }

    /** Returns the partner's port, or 0 while {@link #checking}. */
    public int port() {
        return (int) init.number("port");
    }

    /** Returns the configuration's folder, which is also the working directory. */
    public Path directory() {
        return Path.of(init.text("directory"));
    }

    /** Returns a folder that the exit may write to. It is deleted when the connection ends. */
    public Path scratch() {
        return Path.of(init.text("scratch"));
    }

    /** Returns the user that the security exit has accepted, or else the channel's user, or null. */
    public String user() {
        return user;
    }

    /** Returns the partner's certificate in DER. It is null before {@code onConnected}, and without TLS. */
    public byte[] certificate() {
        String hex = connected.text("certificate");
        return hex == null ? null : HexFormat.of().parseHex(hex);
    }

    /** Returns 32 bytes that both ends share, and no other connection has. Set for {@code onConnected}. */
    public byte[] binding() {
        return HexFormat.of().parseHex(connected.text("binding"));
    }

    /** Returns the most bytes that a {@link SegmentExit} may return. Set for {@code onConnected}. */
    public int segmentSize() {
        return (int) connected.number("segment_size");
    }

    /** Returns a setting as text, even if the configuration has a number or a secret, or else null. */
    public String setting(String key) {
        return setting(key, null);
    }

    /** Returns a setting as text, or {@code otherwise} if it is not set. */
    public String setting(String key, String otherwise) {
        List<String> values = settings(key);
        if (values.size() > 1) {
            throw new Close("`" + key + "` must be one value, and not a list");
        }
        return values.isEmpty() ? otherwise : values.get(0);
    }

    /** Returns each value of a setting that is a list. A single value is a list of one. */
    public List<String> settings(String key) {
        if (declared.stream().noneMatch(key::equalsIgnoreCase)) {
            throw new IllegalArgumentException("`" + key + "` is not in the exit's settings()");
        }
        Object values = Json.asObject(init.members().get("settings")).get(key.toLowerCase(Locale.ROOT));
        return values instanceof List<?> list ? list.stream().map(String.class::cast).toList() : List.of();
    }

    /** Writes information to the agent's log. */
    public void info(Object text) {
        connection.log(Connection.INFO, String.valueOf(text));
    }

    /** Writes a warning to the agent's log. */
    public void warn(Object text) {
        connection.log(Connection.WARN, String.valueOf(text));
    }

    /** Writes an error to the agent's log. */
    public void error(Object text) {
        connection.log(Connection.ERROR, String.valueOf(text));
    }

    /** In {@code onInit} of a send exit: declares the most bytes that it adds to a segment. */
    public void reserve(int size) {
        extras.put("reserve", size);
    }

    /** Skips the later exits at this end for this segment or message, except the built-ins. */
    public void skipRest() {
        extras.put("skip_rest", true);
    }

    /** Asks that the running hook is not called again on this connection. */
    public void lastCall() {
        extras.put("last_call", true);
    }
}

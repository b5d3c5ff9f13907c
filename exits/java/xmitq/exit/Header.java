package xmitq.exit;

import java.time.Instant;

/**
 * A header of a message, whose values have the type T.
 *
 * <p>An address is "QUEUE@AGENT" or "QUEUE". An id is a String, a byte[], a UUID or a Long.
 * {@link #PRIORITY}, {@link #PERSISTENT}, {@link #HOPS} and {@link #TOPIC} are read-only.
 */
public record Header<T>(String name, Class<T> type) {
    public static final Header<String> DESTINATION = new Header<>("destination", String.class);
    public static final Header<Object> ID = new Header<>("id", Object.class);
    public static final Header<Object> CORRELATION_ID = new Header<>("correlation_id", Object.class);
    public static final Header<Long> PRIORITY = new Header<>("priority", Long.class);
    public static final Header<Boolean> PERSISTENT = new Header<>("persistent", Boolean.class);
    public static final Header<Long> HOPS = new Header<>("hops", Long.class);
    public static final Header<String> TYPE = new Header<>("type", String.class);
    public static final Header<String> REPLY_TO = new Header<>("reply_to", String.class);
    public static final Header<String> ADDRESSED_TO = new Header<>("addressed_to", String.class);
    public static final Header<Object> GROUP = new Header<>("group", Object.class);
    public static final Header<Long> SEQUENCE = new Header<>("sequence", Long.class);
    public static final Header<Boolean> LAST_IN_GROUP = new Header<>("last_in_group", Boolean.class);
    public static final Header<Long> REPORT = new Header<>("report", Long.class);
    public static final Header<Long> FEEDBACK = new Header<>("feedback", Long.class);
    public static final Header<Long> BODY_KIND = new Header<>("body_kind", Long.class);
    public static final Header<String> CONTENT_TYPE = new Header<>("content_type", String.class);
    public static final Header<String> FORMAT = new Header<>("format", String.class);
    public static final Header<String> CHARSET = new Header<>("charset", String.class);
    public static final Header<String> USER = new Header<>("user", String.class);
    public static final Header<byte[]> ACCOUNTING_TOKEN = new Header<>("accounting_token", byte[].class);
    public static final Header<String> IDENTITY_DATA = new Header<>("identity_data", String.class);
    public static final Header<String> APPLICATION_TYPE = new Header<>("application_type", String.class);
    public static final Header<String> APPLICATION = new Header<>("application", String.class);
    public static final Header<Instant> PUT_TIME = new Header<>("put_time", Instant.class);
    public static final Header<String> ORIGIN_DATA = new Header<>("origin_data", String.class);
    public static final Header<String> TOPIC = new Header<>("topic", String.class);
}

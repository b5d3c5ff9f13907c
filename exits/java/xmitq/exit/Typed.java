package xmitq.exit;

/**
 * A value of a type that Java lacks, such as {@code new Typed("u32", "7")}. A value of one of AMQP's
 * other types arrives in this form, and so does an unsigned number that is too large for a long.
 */
public record Typed(String type, String text) {}

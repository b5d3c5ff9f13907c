/**
 * Exits for xmitq in Java. This package is compiled into the exit's jar, and needs no library.
 *
 * <p>An exit is a class with a constructor that takes no arguments. It implements one or more of
 * {@link xmitq.exit.MessageExit}, {@link xmitq.exit.SecurityExit}, {@link xmitq.exit.SegmentExit}
 * and {@link xmitq.exit.RetryExit}. This is a complete one:
 *
 * <pre>{@code
 * public final class Seen implements MessageExit {
 *     public void onMessage(Context context, Message message) {
 *         if (message.property("shop") == null) {
 *             throw new Reject("the property shop is missing");
 *         }
 *         message.setProperty("seen_by", context.manager());
 *     }
 * }
 * }</pre>
 *
 * <p>The jar's manifest has {@code Main-Class: xmitq.exit.Host}, and names the exit's class as
 * {@code Xmitq-Exit: Seen}. Each connection runs the jar in a virtual machine of its own.
 *
 * <p>Any hook may throw {@link xmitq.exit.Close}. Any other exception also closes the channel, which
 * then reconnects. What the exit prints goes to the agent's log.
 */
package xmitq.exit;

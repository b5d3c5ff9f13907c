package xmitq.exit;

/**
 * An exit that transforms the bytes of a connection. A channel names it in {@code send_receive_exits}.
 *
 * <p>Each method returns what replaces the segment, or null to leave the segment as it came.
 */
public interface SegmentExit extends Exit {
    /** Called for each segment that leaves. To make segments longer, see {@link Context#reserve}. */
    byte[] onSend(Context context, byte[] segment) throws Exception;

    /** Called for each segment that arrives. It must restore the bytes that {@link #onSend} was given. */
    byte[] onReceive(Context context, byte[] segment) throws Exception;
}

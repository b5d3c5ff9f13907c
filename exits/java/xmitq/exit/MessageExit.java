package xmitq.exit;

/** An exit that reads or changes messages. A channel names it in {@code message_exits}. */
public interface MessageExit extends Exit {
    /**
     * Changes the message in place, or throws {@link Reject} or {@link Pause}. It may see a message
     * again after a broken connection.
     */
    void onMessage(Context context, Message message) throws Exception;
}

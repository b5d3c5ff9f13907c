package xmitq.exit;

/** The channel closes, and then reconnects. The message stays on its transmission queue. */
public final class Close extends Decision {
    private static final long serialVersionUID = 1;

    /** The partner sees the reason too, so keep secrets out of it. */
    public Close(String reason) {
        super("close", reason);
    }
}

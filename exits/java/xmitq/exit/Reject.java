package xmitq.exit;

/** The message becomes a dead letter, without the exit's changes. */
public final class Reject extends Decision {
    private static final long serialVersionUID = 1;

    /** The partner sees the reason too, so keep secrets out of it. */
    public Reject(String reason) {
        super("reject", reason);
    }
}

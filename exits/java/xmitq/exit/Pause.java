package xmitq.exit;

/** The channel pauses, and the exit gets the same message again in a second. */
public final class Pause extends Decision {
    private static final long serialVersionUID = 1;

    /** The partner sees the reason too, so keep secrets out of it. */
    public Pause(String reason) {
        super("pause", reason);
    }
}

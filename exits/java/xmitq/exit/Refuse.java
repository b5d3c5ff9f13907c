package xmitq.exit;

/** A security exit does not accept the partner. */
public final class Refuse extends Decision {
    private static final long serialVersionUID = 1;

    /** The partner sees the reason too, so keep secrets out of it. */
    public Refuse(String reason) {
        super("refuse", reason);
    }
}

package xmitq.exit;

/** An answer with a reason. The partner sees the reason too, so keep secrets out of it. */
abstract class Decision extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** The answer's name in the protocol. */
    final String result;

    Decision(String result, String reason) {
        // This is an answer and not a fault, so the cost of a stack trace is saved.
        super(reason, null, false, false);
        this.result = result;
    }
}

package xmitq.exit;

import java.util.Objects;

/** An exit that authenticates the partner. A channel names it as {@code security_exit}. */
public interface SecurityExit extends Exit {
    /**
     * Takes one of this end's turns, or throws {@link Refuse}. Turns are numbered from 1, and the end
     * that accepted the connection has the odd turns. The token is empty in turn 1, and also if the
     * partner has accepted or has no security exit, so an empty token proves nothing.
     */
    Turn onSecurity(Context context, int turn, byte[] token) throws Exception;

    /** What a security exit does in its turn. */
    sealed interface Turn {}

    /** This end accepts the partner. */
    final class Accept implements Turn {
        final String user;

        /** Leaves the channel's user as it is. */
        public Accept() {
            user = null;
        }

        /** Sets the channel's user. It may not be null, so that a failed look-up accepts nobody. */
        public Accept(String user) {
            this.user = Objects.requireNonNull(user, "the user must not be null");
        }
    }

    /** Sends a token of up to 32 KiB to the partner's security exit. */
    record Send(byte[] token) implements Turn {}

    /** Sends a token, and refuses the partner if it does not send a token back. */
    record Ask(byte[] token) implements Turn {}
}

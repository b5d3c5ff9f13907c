package xmitq.exit;

import java.time.Duration;

/** An exit that decides whether a failed put is tried again. A channel names it as {@code retry_exit}. */
public interface RetryExit extends Exit {
    /** Called for each failed put at the receiving end. It may not change the message. */
    NextStep onRetry(Context context, Message message, Failure failure) throws Exception;

    /**
     * A put that failed.
     *
     * @param attempts how many puts of this message have failed on this connection, counting from 1
     * @param reason a stable code, such as {@code queue_full}
     * @param detail an explanation for people
     */
    record Failure(long attempts, String reason, String detail) {}

    /** What to do about a failed put. */
    sealed interface NextStep {}

    /** Tries the put again, after a delay of up to a day. */
    record Retry(Duration delay) implements NextStep {
        /** Waits for the channel's {@code put_retry_interval}. */
        public Retry() {
            this(null);
        }
    }

    /** Tries the put one last time. If it fails, the message becomes a dead letter. */
    record GiveUp() implements NextStep {}
}

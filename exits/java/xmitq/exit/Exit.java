package xmitq.exit;

import java.util.List;

/** What every exit may have. There is one instance for each connection, used by one thread. */
public interface Exit {
    /** Returns the exit's own version, which the status shows. */
    default String version() {
        return null;
    }

    /** Returns the keys that the exit accepts. Any other key in the configuration is an error. */
    default List<String> settings() {
        return List.of();
    }

    /** Called first, and also by {@code xmitq check} and {@code xmitq reload}. Check the settings here. */
    default void onInit(Context context) throws Exception {}

    /** Called once the partner's certificate and the binding are known. */
    default void onConnected(Context context) throws Exception {}

    /** Called last, even if {@link #onInit} failed. */
    default void onEnd(Context context, String reason) throws Exception {}
}

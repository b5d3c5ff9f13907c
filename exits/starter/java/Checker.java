import java.util.List;
import xmitq.exit.Close;
import xmitq.exit.Context;
import xmitq.exit.Message;
import xmitq.exit.MessageExit;
import xmitq.exit.Reject;

/**
 * A message exit. It rejects a message whose body is larger than {@code limit} bytes. On every other
 * message, it sets the property {@code checked_by} to the name of the agent.
 *
 * <p>src/xmitq/exit documents the hooks, and examples/ has exits that do more.
 */
final class Checker implements MessageExit {
    private long limit = Long.MAX_VALUE;

    @Override
    public String version() {
        return "0.1.0";
    }

    @Override
    public List<String> settings() {
        return List.of("limit");
    }

    /** {@code xmitq check} calls this too, so validate the exit's settings here. */
    @Override
    public void onInit(Context context) {
        String text = context.setting("limit");
        if (text != null) {
            if (!text.matches("[0-9]{1,18}")) {
                throw new Close("`limit` must be a number of bytes");
            }
            limit = Long.parseLong(text);
        }
    }

    @Override
    public void onMessage(Context context, Message message) {
        if (message.body().length > limit) {
            throw new Reject("the body is larger than " + limit + " bytes");
        }
        message.setProperty("checked_by", context.manager());
    }
}

import xmitq.exit.Context;
import xmitq.exit.Message;
import xmitq.exit.MessageExit;

/** A message exit that does nothing. {@code xmitq bench exits} uses it to measure the cost of a call. */
final class Pass implements MessageExit {
    @Override
    public void onMessage(Context context, Message message) {}
}

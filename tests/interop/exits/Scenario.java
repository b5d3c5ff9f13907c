import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Objects;
import xmitq.exit.Close;
import xmitq.exit.Context;
import xmitq.exit.Header;
import xmitq.exit.Message;
import xmitq.exit.MessageExit;
import xmitq.exit.Pause;
import xmitq.exit.Refuse;
import xmitq.exit.Reject;
import xmitq.exit.RetryExit;
import xmitq.exit.SecurityExit;
import xmitq.exit.SegmentExit;

/** The exit of test_exits.py, which says what each instruction means. It exists in five languages. */
final class Scenario implements SecurityExit, SegmentExit, MessageExit, RetryExit {
    private static final byte[] QUESTION = "who?".getBytes(StandardCharsets.UTF_8);
    private int pauses;

    @Override
    public String version() {
        return "1.2";
    }

    @Override
    public List<String> settings() {
        return List.of("label", "words", "secret", "healed");
    }

    @Override
    public void onInit(Context context) {
        if ("bad".equals(context.setting("label"))) {
            throw new Close("the label is bad");
        }
        if (context.kind().equals("segment")) {
            context.reserve(1);
        }
    }

    @Override
    public void onConnected(Context context) {
        context.info("connected %s %d %s".formatted(context.partner(), context.certificate()[0] == 0x30 ? 1 : 0,
                HexFormat.of().formatHex(context.binding(), 0, 4)));
    }

    @Override
    public void onEnd(Context context, String reason) {
        context.info("ended: " + reason);
    }

    @Override
    public Turn onSecurity(Context context, int turn, byte[] token) {
        byte[] secret = context.setting("secret").getBytes(StandardCharsets.UTF_8);
        if (context.dialled()) {
            return Arrays.equals(token, QUESTION) ? new Send(secret) : new Accept();
        } else if (turn == 1) {
            return new Ask(QUESTION);
        } else if (!Arrays.equals(token, secret)) {
            throw new Refuse("the secret is wrong");
        }
        return new Accept("teller");
    }

    private static byte[] flipped(byte[] segment, int length) {
        byte[] flipped = Arrays.copyOf(segment, length);
        for (int index = 0; index < length; index++) {
            flipped[index] ^= 0x55;
        }
        return flipped;
    }

    @Override
    public byte[] onSend(Context context, byte[] segment) {
        byte[] sent = flipped(segment, segment.length + 1);
        sent[segment.length] = '!';
        return sent;
    }

    @Override
    public byte[] onReceive(Context context, byte[] segment) {
        if (segment[segment.length - 1] != '!') {
            throw new Close("the mark is missing");
        }
        return flipped(segment, segment.length - 1);
    }

    @Override
    public NextStep onRetry(Context context, Message message, Failure failure) {
        context.info("retry " + failure.attempts() + " " + failure.reason() + " " + message.text());
        return failure.attempts() < 3 ? new Retry(Duration.ofMillis(1)) : new GiveUp();
    }

    @Override
    public void onMessage(Context context, Message message) {
        message.setProperty("trail", Objects.toString(message.property("trail"), "") + context.setting("label", "X"));
        switch (context.setting("healed") != null ? "" : Objects.toString(message.property("do"))) {
            case "tell" -> message.setProperty("told", String.join(" ", String.join("+", context.settings("words")),
                    context.setting("secret"), context.user(), context.manager(), context.channel(),
                    context.channelType(), context.address()));
            case "rewrite" -> rewrite(message);
            case "redirect" -> message.setDestination("OTHER@PARIS");
            case "reject" -> throw new Reject("it was told to reject");
            case "pause" -> {
                if (++pauses <= 2) {
                    throw new Pause("it was told to pause");
                }
            }
            case "skip" -> context.skipRest();
            case "last" -> context.lastCall();
            case "bloat" -> message.setProperty("large", "x".repeat(300_000));
            case "log" -> {
                context.warn("a warning");
                System.out.println("a printed line");
            }
            case "close" -> throw new Close("it was told to close");
            case "promote" -> message.setHeader(Header.PRIORITY, 9L);
            case "quit" -> System.exit(3);
            case "loop" -> {
                while (true) {
                    Thread.onSpinWait();
                }
            }
            default -> { }
        }
    }

    private static void rewrite(Message message) {
        message.setText("<" + message.text() + ">");
        message.setHeader(Header.CORRELATION_ID, message.header(Header.ID));
        message.setHeader(Header.SEQUENCE, message.header(Header.PRIORITY) + 1);
        message.setHeader(Header.USER, "clerk");
        message.setHeader(Header.TYPE, null);
        message.removeProperty("doomed");
        message.setProperty("count", (Short) message.property("small") + 1L);
        message.setProperty("half", 0.5);
        message.setProperty("yes", true);
        message.setProperty("raw", new byte[] {0, -1});
    }
}

package xmitq.exit;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.invoke.VarHandle;
import java.lang.reflect.InvocationTargetException;
import java.nio.ByteOrder;
import java.nio.LongBuffer;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.jar.JarFile;
import xmitq.exit.Connection.Request;

/** The host for Java. It loads an exit, and calls its hooks as xmitq's exit protocol asks. */
public final class Host {
    private static final int PROTOCOL = 1;
    /** A reply ends once it has grown by this much, because small items may each become large. */
    private static final int MAX_GROWTH = 4 << 20;
    private static final int MAX_BODY = 100 << 20;

    private final Connection connection;
    private final Exit exit;
    /** Its only element shows the agent which call is running. */
    private final LongBuffer counter;
    private Context context;

    private Host(Connection connection, Exit exit, String counterPath) throws IOException {
        this.connection = connection;
        this.exit = exit;
        try (RandomAccessFile file = new RandomAccessFile(counterPath, "rw")) {
            counter = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, Long.BYTES)
                    .order(ByteOrder.nativeOrder()).asLongBuffer();
        }
    }

    /** Runs the exit that the jar's manifest names. Only an agent can start this. */
    public static void main(String[] arguments) throws IOException {
        Connection connection = new Connection();
        Request request = connection.receive();
        Host host = null;
        Map<String, Object> description;
        String className = "";
        try {
            className = exitClassName(request.text("file"));
            host = new Host(connection, create(className), request.text("counter"));
            description = host.describe();
        } catch (Throwable thrown) {
            boolean isWrapper = thrown instanceof InvocationTargetException
                    || thrown instanceof ExceptionInInitializerError;
            Throwable cause = isWrapper && thrown.getCause() != null ? thrown.getCause() : thrown;
            description = Map.of("protocol", PROTOCOL, "error", Answer.describe(cause, className));
        }
        connection.reply(Json.write(description), List.of());
        if (host != null) {
            host.serve();
        }
        // A thread that the exit has left running must not keep the process alive.
        System.exit(0);
    }

    private static String exitClassName(String jarPath) throws IOException {
        try (JarFile jar = new JarFile(jarPath)) {
            String name = jar.getManifest().getMainAttributes().getValue("Xmitq-Exit");
            if (name == null) {
                throw new IllegalStateException("the jar's manifest must name the exit's class as `Xmitq-Exit`");
            }
            return name.trim();
        }
    }

    private static Exit create(String className) throws ReflectiveOperationException {
        if (Host.class.getResource("/" + className.replace('.', '/') + ".class") == null) {
            throw new IllegalStateException("the jar has no class " + className + ", which its manifest names as "
                    + "`Xmitq-Exit`; set CLASS in the Makefile to the full name of the exit's class");
        }
        var constructor = Class.forName(className).asSubclass(Exit.class).getDeclaredConstructor();
        constructor.setAccessible(true);
        return constructor.newInstance();
    }

    private Map<String, Object> describe() {
        List<String> hooks = new ArrayList<>();
        hooks.addAll(exit instanceof SecurityExit ? List.of("security") : List.of());
        hooks.addAll(exit instanceof SegmentExit ? List.of("send", "receive") : List.of());
        hooks.addAll(exit instanceof MessageExit ? List.of("message") : List.of());
        hooks.addAll(exit instanceof RetryExit ? List.of("retry") : List.of());
        Map<String, Object> description = new HashMap<>(Map.of("protocol", PROTOCOL, "hooks", hooks));
        description.put("version", exit.version());
        description.put("settings", List.copyOf(exit.settings()));
        return description;
    }

    private void serve() throws IOException {
        for (Request request = connection.receive(); request != null; request = connection.receive()) {
            if (request.text("call").equals("init")) {
                context = new Context(request, exit.settings(), connection);
            }
            context.user = request.text("user");
            answerEach(request);
            if (request.text("call").equals("end")) {
                return;
            }
        }
    }

    /** Calls a hook for each item of a request, and sends the reply. */
    private void answerEach(Request request) throws IOException {
        List<byte[]> payloads = request.payloads().isEmpty() ? List.of(new byte[0]) : request.payloads();
        int framesPerItem = List.of("message", "retry").contains(request.text("call")) ? 2 : 1;
        ByteArrayOutputStream reply = new ByteArrayOutputStream();
        List<byte[]> newData = new ArrayList<>();
        long growth = 0;
        for (int next = 0; next < payloads.size() && growth <= MAX_GROWTH; next += framesPerItem) {
            byte[] data = payloads.get(next + framesPerItem - 1);
            Answer answer = countedCall(request, payloads.get(next), data);
            byte[] encoded = Json.write(answer.members);
            if (encoded.length > MAX_GROWTH || answer.data != null && answer.data.length > MAX_BODY) {
                answer = new Answer("reject").with("reason", "the exit made the message too large to send");
                encoded = Json.write(answer.members);
            }
            reply.write((next == 0 ? "{\"answers\":[" : ",").getBytes(StandardCharsets.UTF_8));
            reply.write(encoded);
            growth += encoded.length;
            if (answer.data != null) {
                newData.add(answer.data);
                growth += Math.max(0, answer.data.length - data.length);
            }
            if (!answer.allowsMore()) {
                break;
            }
        }
        reply.write("]}".getBytes(StandardCharsets.UTF_8));
        connection.reply(reply.toByteArray(), newData);
    }

    private Answer countedCall(Request request, byte[] headers, byte[] data) {
        Answer answer;
        count();
        try {
            answer = call(request, headers, data);
        } catch (Throwable thrown) {
            answer = Answer.of(thrown, exit.getClass().getName());
        }
        count();
        answer.members.putAll(context.extras);
        context.extras.clear();
        return answer;
    }

    private void count() {
        counter.put(0, counter.get(0) + 1);
        // Without this, the compiler could keep the number in a register while the hook runs.
        VarHandle.fullFence();
    }

    private Answer call(Request request, byte[] headers, byte[] data) throws Exception {
        switch (request.text("call")) {
            case "init" -> exit.onInit(context);
            case "connected" -> {
                context.connected = request;
                exit.onConnected(context);
            }
            case "end" -> exit.onEnd(context, request.text("reason"));
            case "security" -> {
                return security(((SecurityExit) exit).onSecurity(context, (int) request.number("turn"), data));
            }
            case "send" -> {
                return segment(((SegmentExit) exit).onSend(context, data));
            }
            case "receive" -> {
                return segment(((SegmentExit) exit).onReceive(context, data));
            }
            case "message" -> {
                Message message = new Message(headers, data);
                ((MessageExit) exit).onMessage(context, message);
                return message.withChanges(new Answer("pass"));
            }
            case "retry" -> {
                Message message = new Message(headers, data);
                RetryExit.Failure failure = new RetryExit.Failure(
                        request.number("attempts"), request.text("reason"), request.text("detail"));
                return message.withChanges(retry(((RetryExit) exit).onRetry(context, message, failure)));
            }
            default -> throw new UnsupportedOperationException(
                    "this host does not know the call " + request.text("call"));
        }
        return new Answer("pass");
    }

    private static Answer security(SecurityExit.Turn turn) {
        if (turn instanceof SecurityExit.Accept accept) {
            return new Answer("accept").with("user", accept.user);
        } else if (turn instanceof SecurityExit.Send send && send.token() != null) {
            return new Answer("send").withData(send.token());
        } else if (turn instanceof SecurityExit.Ask ask && ask.token() != null) {
            return new Answer("ask").withData(ask.token());
        }
        throw new NullPointerException("onSecurity must return an Accept, or a Send or an Ask with a token");
    }

    private static Answer segment(byte[] replacement) {
        // It is copied, because the exit may use its array again before the reply is sent.
        return replacement == null ? new Answer("pass") : new Answer("pass").withData(replacement.clone());
    }

    private static Answer retry(RetryExit.NextStep step) {
        if (step instanceof RetryExit.Retry retry) {
            Long delay = retry.delay() == null ? null : Math.max(0, retry.delay().toMillis());
            return new Answer("retry").with("delay_ms", delay);
        } else if (step instanceof RetryExit.GiveUp) {
            return new Answer("give_up");
        }
        throw new NullPointerException("onRetry must return a Retry or a GiveUp");
    }
}

package xmitq.exit;

import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.LinkedHashMap;
import java.util.Map;

/** The answer to one call of a hook, with the bytes that go with it. */
final class Answer {
    private static final int MAX_TEXT = 20_000;

    final Map<String, Object> members = new LinkedHashMap<>();
    byte[] data;

    Answer(String result) {
        members.put("result", result);
    }

    /** Returns the answer of a hook that has thrown. */
    static Answer of(Throwable thrown, String exitClass) {
        if (thrown instanceof Decision decision) {
            return new Answer(decision.result).with("reason", clipped(decision.getMessage()));
        }
        return new Answer("error").with("error", describe(thrown, exitClass));
    }

    /** Returns the protocol's form of an exception, placed at the last line of the exit that ran. */
    static Map<String, Object> describe(Throwable thrown, String exitClass) {
        boolean isImport = thrown instanceof NoClassDefFoundError || thrown instanceof ClassNotFoundException;
        StringWriter traceback = new StringWriter();
        thrown.printStackTrace(new PrintWriter(traceback));
        Map<String, Object> error = new LinkedHashMap<>();
        error.put("kind", thrown instanceof OutOfMemoryError ? "memory" : isImport ? "import" : "other");
        error.put("message", clipped(thrown.toString()));
        error.put("traceback", clipped(traceback.toString().replace("\t", "    ")));
        for (StackTraceElement frame : thrown.getStackTrace()) {
            if (packageOf(frame.getClassName()).equals(packageOf(exitClass))) {
                error.put("file", frame.getFileName());
                error.put("line", frame.getLineNumber() > 0 ? frame.getLineNumber() : null);
                break;
            }
        }
        return error;
    }

    Answer with(String member, Object value) {
        members.put(member, value);
        return this;
    }

    Answer withData(byte[] bytes) {
        data = bytes;
        return with("data", true);
    }

    /** Returns whether the host may go on to the next item of the request. */
    boolean allowsMore() {
        Object result = members.get("result");
        return (result.equals("pass") || result.equals("reject")) && !members.containsKey("last_call");
    }

    private static String packageOf(String className) {
        return className.substring(0, className.lastIndexOf('.') + 1);
    }

    private static String clipped(String text) {
        return text == null || text.length() <= MAX_TEXT ? text : text.substring(0, MAX_TEXT);
    }
}

package xmitq.exit;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** The socket to the agent, which is this process's standard input. */
final class Connection {
    static final int INFO = 1;
    static final int WARN = 2;
    static final int ERROR = 3;

    private static final int DATA = 1;
    private static final int CONTROL = 2;
    private static final int LOG = 3;
    private static final int BUFFER_SIZE = 256 << 10;
    private static final int MAX_LOG_LINE = 1000;

    private final DataInputStream in =
            new DataInputStream(new BufferedInputStream(new FileInputStream(FileDescriptor.in), BUFFER_SIZE));
    private final DataOutputStream out =
            new DataOutputStream(new BufferedOutputStream(new FileOutputStream(FileDescriptor.in), BUFFER_SIZE));

    /** A request, with the payloads of the frames that came before it. */
    record Request(Map<String, Object> members, List<byte[]> payloads) {
        String text(String member) {
            return (String) members.get(member);
        }

        long number(String member) {
            return members.get(member) instanceof Number number ? number.longValue() : 0;
        }

        boolean flag(String member) {
            return Boolean.TRUE.equals(members.get(member));
        }
    }

    Connection() {
        // An exit must not use the socket by mistake.
        System.setIn(InputStream.nullInputStream());
    }

    /** Returns the next request, or null if the agent has closed the socket. */
    Request receive() throws IOException {
        List<byte[]> payloads = new ArrayList<>();
        for (int kind = in.read(); kind >= 0; kind = in.read()) {
            byte[] payload = new byte[in.readInt()];
            in.readFully(payload);
            if (kind == CONTROL) {
                return new Request(Json.readObject(payload), payloads);
            }
            payloads.add(payload);
        }
        return null;
    }

    synchronized void reply(byte[] json, List<byte[]> items) throws IOException {
        for (byte[] item : items) {
            write(DATA, item);
        }
        write(CONTROL, json);
        out.flush();
    }

    /** An exit may log from any thread. */
    synchronized void log(int level, String text) {
        try {
            for (String line : text.lines().toList()) {
                write(LOG, Json.write(List.of(level, line.substring(0, Math.min(line.length(), MAX_LOG_LINE)))));
            }
            out.flush();
        } catch (IOException agentEnded) {
            throw new UncheckedIOException(agentEnded);
        }
    }

    private void write(int kind, byte[] payload) throws IOException {
        out.writeByte(kind);
        out.writeInt(payload.length);
        out.write(payload);
    }
}

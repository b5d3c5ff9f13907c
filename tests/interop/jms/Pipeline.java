import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.io.IOException;

/**
 * Numbers messages on LONDON, and moves them from INBOX to WORK on PARIS, whatever happens to the agents.
 * The last number is on the queue STATE, so only atomic commits keep the numbers whole. At the end of its
 * input it stops, and prints that number. Usage: Pipeline LONDON_URL PARIS_URL
 */
public final class Pipeline {
  private static final int BATCH = 7;

  private static volatile boolean isEnding;
  private static volatile int last = -1;

  private Pipeline() {}

  private interface Job {
    void run(Session session) throws JMSException;
  }

  public static void main(String[] args) throws IOException, InterruptedException {
    Thread sender = persist(args[0], Pipeline::number);
    Thread mover = persist(args[1], Pipeline::move);
    System.in.readAllBytes();
    isEnding = true;
    sender.join();
    mover.join();
    System.out.println(last);
  }

  private static Thread persist(String url, Job job) {
    Thread thread = new Thread(() -> {
      for (boolean isDone = false; !isDone;) {
        try (Connection connection = Scenario.connect(url)) {
          job.run(connection.createSession(Session.SESSION_TRANSACTED));
          isDone = true;
        } catch (JMSException lost) {
          Thread.yield();
        }
      }
    });
    thread.start();
    return thread;
  }

  private static void number(Session session) throws JMSException {
    MessageConsumer state = Scenario.consumer(session, "STATE");
    MessageProducer relay = session.createProducer(null);
    while (last < 0) {
      Message before = state.receive(100);
      if (before == null) {
        continue;
      }
      int number = Integer.parseInt(before.getBody(String.class));
      if (isEnding) {
        last = number;
        return;
      }
      for (int index = 0; index < BATCH; index++) {
        relay.send(session.createQueue("FAR"), session.createTextMessage(String.valueOf(++number)));
      }
      relay.send(session.createQueue("STATE"), session.createTextMessage(String.valueOf(number)));
      session.commit();
    }
  }

  private static void move(Session session) throws JMSException {
    MessageConsumer inbox = Scenario.consumer(session, "INBOX");
    MessageProducer work = session.createProducer(session.createQueue("WORK"));
    for (int moved = 0, held = 0; last < 0 || moved < last || held > 0;) {
      Message message = held < 2 * BATCH + 1 ? inbox.receive(20) : null;
      if (message != null) {
        work.send(message);
        moved = Integer.parseInt(message.getBody(String.class));
        held++;
      } else {
        session.commit();
        held = 0;
      }
    }
  }
}

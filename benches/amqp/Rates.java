import jakarta.jms.BytesMessage;
import jakarta.jms.CompletionListener;
import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.util.Random;
import java.util.concurrent.Semaphore;
import org.apache.qpid.jms.JmsConnectionFactory;

/**
 * Times durable puts and gets on one empty queue, and prints the rates as JSON.
 * Usage: Rates URL QUEUE SIZE COUNT
 */
public final class Rates {
  /** Puts that may be unanswered. */
  private static final int WINDOW = 1000;
  /** Puts that wait each for its answer are so many times fewer. */
  private static final int FEWER = 20;

  private final JmsConnectionFactory factory;
  private final String queue;
  private final byte[] body;
  private int sent;
  private int received;

  private Rates(String url, String queue, int size) {
    this.factory = new JmsConnectionFactory(url);
    this.queue = queue;
    this.body = new byte[size];
    new Random(1).nextBytes(body);
  }

  private interface Work {
    void run(Session session, int count) throws JMSException;
  }

  public static void main(String[] args) throws JMSException {
    Rates rates = new Rates(args[0], args[1], Integer.parseInt(args[2]));
    int count = Integer.parseInt(args[3]);
    // The first round warms up the client's compiler, and the server's.
    rates.round(count / 2);
    System.out.println(rates.round(count));
  }

  private String round(int count) throws JMSException {
    long stream = time(this::stream, count);
    long get = time(this::get, count);
    long single = time(this::oneByOne, count / FEWER);
    time(this::get, count / FEWER);
    return "{\"stream\": " + stream + ", \"get\": " + get + ", \"single\": " + single + "}";
  }

  /** The close is timed too, since acknowledgements may still be on their way. */
  private long time(Work work, int count) throws JMSException {
    long start;
    try (Connection connection = factory.createConnection()) {
      connection.start();
      Session session = connection.createSession();
      start = System.nanoTime();
      work.run(session, count);
    }
    return Math.round(count * 1e9 / (System.nanoTime() - start));
  }

  private Message message(Session session) throws JMSException {
    BytesMessage message = session.createBytesMessage();
    message.writeBytes(body);
    message.setIntProperty("number", sent++);
    return message;
  }

  private void oneByOne(Session session, int count) throws JMSException {
    MessageProducer producer = session.createProducer(session.createQueue(queue));
    for (int number = 0; number < count; number++) {
      producer.send(message(session));
    }
  }

  private void stream(Session session, int count) throws JMSException {
    Semaphore window = new Semaphore(WINDOW);
    CompletionListener answered = new CompletionListener() {
      @Override
      public void onCompletion(Message message) {
        window.release();
      }

      @Override
      public void onException(Message message, Exception refusal) {
        refusal.printStackTrace();
        System.exit(1);
      }
    };
    MessageProducer producer = session.createProducer(session.createQueue(queue));
    for (int number = 0; number < count; number++) {
      window.acquireUninterruptibly();
      producer.send(message(session), answered);
    }
    window.acquireUninterruptibly(WINDOW);
  }

  private void get(Session session, int count) throws JMSException {
    MessageConsumer consumer = session.createConsumer(session.createQueue(queue));
    for (int end = received + count; received < end;) {
      Message message = consumer.receive(60_000);
      int number = message == null ? Integer.MAX_VALUE : message.getIntProperty("number");
      if (number == received && ((BytesMessage) message).getBodyLength() == body.length) {
        received++;
      } else if (number >= received || !message.getJMSRedelivered()) {
        // RabbitMQ may forget the last acknowledgements before a close, which is let pass.
        throw new JMSException("message " + received + " is missing or wrong");
      }
    }
  }
}

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.Connection;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.io.File;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.apache.qpid.jms.JmsConnectionFactory;
import org.junit.jupiter.api.function.Executable;

/** Runs one test. Usage: Scenario CLASS.METHOD LONDON_URL PARIS_URL */
public abstract class Scenario {
  /** Only a test that is failing waits this long. */
  static final long PATIENCE = 60_000;

  String london;
  String paris;

  public static void main(String[] args) throws ReflectiveOperationException {
    String[] name = args[0].split("\\.");
    Scenario scenario = (Scenario) Class.forName(name[0]).getDeclaredConstructor().newInstance();
    scenario.london = args[1];
    scenario.paris = args[2];
    try {
      scenario.getClass().getMethod(name[1]).invoke(scenario);
    } catch (InvocationTargetException failure) {
      failure.getCause().printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }

  static Connection connect(String url) throws JMSException {
    Connection connection = new JmsConnectionFactory(url).createConnection();
    connection.start();
    return connection;
  }

  static Session session(String url) throws JMSException {
    return connect(url).createSession();
  }

  static Session transacted(String url) throws JMSException {
    return connect(url).createSession(Session.SESSION_TRANSACTED);
  }

  static void send(Session session, Destination to, String... texts) throws JMSException {
    try (MessageProducer producer = session.createProducer(to)) {
      for (String text : texts) {
        producer.send(session.createTextMessage(text));
      }
    }
  }

  static void send(Session session, String queue, String... texts) throws JMSException {
    send(session, session.createQueue(queue), texts);
  }

  static MessageConsumer consumer(Session session, String queue) throws JMSException {
    return session.createConsumer(session.createQueue(queue));
  }

  static Message next(MessageConsumer consumer) throws JMSException {
    Message message = consumer.receive(PATIENCE);
    assertNotNull(message, "no message has come");
    return message;
  }

  /** Returns the last. Each must be on its delivery of that number. */
  static Message expect(MessageConsumer consumer, int delivery, String... texts) throws JMSException {
    Message message = null;
    for (String text : texts) {
      message = next(consumer);
      assertEquals(text, message.getBody(String.class));
      assertEquals(delivery, message.getIntProperty("JMSXDeliveryCount"), text);
      assertEquals(delivery > 1, message.getJMSRedelivered(), text);
    }
    return message;
  }

  static void refused(Class<? extends Exception> kind, String words, Executable deed) {
    String said = assertThrows(kind, deed).getMessage();
    assertTrue(said.contains(words), said);
  }

  /** Runs a command in the folder of that agent, and returns its output. */
  static String xmitq(String agent, String... args) throws Exception {
    List<String> command = new ArrayList<>(List.of(System.getenv("XMITQ")));
    command.addAll(List.of(args));
    Process process = new ProcessBuilder(command).directory(new File(agent))
        .redirectError(ProcessBuilder.Redirect.INHERIT).start();
    String output = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    assertEquals(0, process.waitFor(), output);
    return output;
  }

  /** Returns once all that LONDON has for PARIS is there. */
  void awaitChannel() throws JMSException {
    try (Connection near = connect(london); Connection far = connect(paris)) {
      Session session = near.createSession();
      session.createProducer(session.createQueue("STATE@PARIS"))
          .send(session.createMessage(), Message.DEFAULT_DELIVERY_MODE, 0, 0);
      next(consumer(far.createSession(), "STATE"));
    }
  }
}

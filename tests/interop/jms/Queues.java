import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.Connection;
import jakarta.jms.InvalidClientIDException;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.QueueBrowser;
import jakarta.jms.ResourceAllocationException;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import java.util.ArrayList;
import java.util.Enumeration;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;

/** Point to point. */
public final class Queues extends Scenario {
  private static String[] numbers(int count) {
    return IntStream.range(0, count).mapToObj(String::valueOf).toArray(String[]::new);
  }

  private void sendStocks() throws JMSException {
    Session session = session(london);
    MessageProducer relay = session.createProducer(null);
    for (String stock : List.of("ACME 90", "ACME 120", "INIT 130", "ACME 101")) {
      Message message = session.createTextMessage(stock);
      message.setStringProperty("name", stock.split(" ")[0]);
      message.setDoubleProperty("price", Double.parseDouble(stock.split(" ")[1]));
      relay.send(session.createQueue("INBOX@PARIS"), message);
    }
    awaitChannel();
  }

  private static List<String> browse(QueueBrowser browser) throws JMSException {
    List<String> texts = new ArrayList<>();
    for (Enumeration<?> all = browser.getEnumeration(); all.hasMoreElements();) {
      texts.add(((Message) all.nextElement()).getBody(String.class));
    }
    return texts;
  }

  public void selectors() throws Exception {
    sendStocks();
    Session session = session(paris);
    MessageConsumer choosy = session.createConsumer(session.createQueue("INBOX"), "name = 'ACME' AND price > 100");
    expect(choosy, 1, "ACME 120", "ACME 101");
    assertNull(choosy.receiveNoWait());
    expect(consumer(session, "INBOX"), 1, "ACME 90", "INIT 130");
  }

  public void browser() throws Exception {
    sendStocks();
    Session session = session(paris);
    QueueBrowser all = session.createBrowser(session.createQueue("INBOX"));
    assertEquals(List.of("ACME 90", "ACME 120", "INIT 130", "ACME 101"), browse(all));
    assertEquals(List.of("INIT 130"), browse(session.createBrowser(all.getQueue(), "name LIKE 'I%'")));
    expect(consumer(session, "INBOX"), 1, "ACME 90");

    Session bulk = transacted(paris);
    send(bulk, "WORK", numbers(2500));
    bulk.commit();
    assertEquals(List.of(numbers(2500)), browse(session.createBrowser(session.createQueue("WORK"))));
  }

  public void receiveNoWait() throws Exception {
    for (String prefetch : List.of("0", "1", "1000")) {
      Session session = session(paris + "?jms.prefetchPolicy.all=" + prefetch);
      try (MessageConsumer consumer = consumer(session, "INBOX")) {
        for (String text : numbers(20)) {
          assertNull(consumer.receiveNoWait());
          send(session, "INBOX", text);
          assertEquals(text, consumer.receiveNoWait().getBody(String.class));
        }
        assertNull(consumer.receive(20));
        send(session(london), "FAR", "far");
        awaitChannel();
        assertEquals("far", consumer.receiveNoWait().getBody(String.class));
      }
    }
  }

  public void listener() throws Exception {
    BlockingQueue<String> heard = new LinkedBlockingQueue<>();
    consumer(session(paris), "INBOX").setMessageListener(message -> {
      try {
        heard.add(message.getBody(String.class) + (message.getJMSRedelivered() ? " again" : ""));
        if (message.getBody(String.class).equals("1500") && !message.getJMSRedelivered()) {
          throw new IllegalStateException("once");
        }
      } catch (JMSException failure) {
        heard.add(failure.toString());
      }
    });
    Session session = transacted(london);
    send(session, "FAR", numbers(1501));
    session.commit();
    for (String text : numbers(1501)) {
      assertEquals(text, heard.poll(PATIENCE, TimeUnit.MILLISECONDS));
    }
    assertEquals("1500 again", heard.poll(PATIENCE, TimeUnit.MILLISECONDS));
  }

  public void listenerThatAlwaysThrows() throws Exception {
    send(session(london), "POISON", "bad", "worse");
    AtomicInteger calls = new AtomicInteger();
    consumer(session(london), "POISON").setMessageListener(message -> {
      throw new IllegalStateException("call " + calls.incrementAndGet());
    });
    expect(consumer(session(london), "DLQ"), 4, "bad", "worse");
    assertEquals(6, calls.get());
  }

  public void closingWithSomeUnacknowledged() throws Exception {
    send(session(london), "WORK", "a", "b", "c");
    Session session = connect(london).createSession(Session.CLIENT_ACKNOWLEDGE);
    try (MessageConsumer consumer = consumer(session, "WORK")) {
      expect(consumer, 1, "a");
    }
    expect(consumer(session, "WORK"), 1, "b", "c");
  }

  public void inhibitedQueueIsWaitedFor() throws Exception {
    MessageConsumer consumer = consumer(session(london), "WORK");
    xmitq("london", "queue", "inhibit", "WORK", "--get");
    xmitq("london", "put", "WORK", "a");
    assertNull(consumer.receiveNoWait());
    xmitq("london", "queue", "allow", "WORK");
    expect(consumer, 1, "a");
  }

  public void requestAndReplyOnTemporaryQueue() throws Exception {
    Session asker = session(london);
    TemporaryQueue replies = asker.createTemporaryQueue();
    Message request = asker.createTextMessage("ping");
    request.setJMSReplyTo(replies);
    asker.createProducer(asker.createQueue("FAR")).send(request);

    Session responder = session(paris);
    Message asked = next(consumer(responder, "INBOX"));
    Message reply = responder.createTextMessage("pong");
    reply.setJMSCorrelationID(asked.getJMSMessageID());
    responder.createProducer(asked.getJMSReplyTo()).send(reply);

    try (MessageConsumer consumer =
        asker.createConsumer(replies, "JMSCorrelationID = '" + request.getJMSMessageID() + "'")) {
      expect(consumer, 1, "pong");
    }
    Session other = session(london);
    refused(JMSSecurityException.class, "only the connection that created it",
        () -> consumer(other, replies.getQueueName()));
    replies.delete();
    refused(InvalidDestinationException.class, "it was a temporary queue",
        () -> send(other, replies.getQueueName(), "x"));
  }

  public void redelivery() throws Exception {
    send(session(london), "FAR", "a", "b", "c");
    awaitChannel();
    Connection connection = connect(paris);
    Session session = connection.createSession(Session.CLIENT_ACKNOWLEDGE);
    MessageConsumer consumer = consumer(session, "INBOX");
    expect(consumer, 1, "a").acknowledge();
    expect(consumer, 1, "b");
    session.recover();
    expect(consumer, 2, "b");
    connection.close();

    consumer = consumer(session(paris), "INBOX");
    assertTrue(next(consumer).getJMSRedelivered());
    // It was fetched ahead, and the program never saw it.
    expect(consumer, 1, "c");
  }

  public void refusals() throws Exception {
    Session session = session(london);
    refused(InvalidDestinationException.class, "did you mean INBOX", () -> send(session, "INBOXX", "x"));
    refused(InvalidDestinationException.class, "LONDON has no queue", () -> consumer(session, "NONE"));
    refused(InvalidDestinationException.class, "no route",
        () -> session.createProducer(null).send(session.createQueue("Q@ROME"), session.createMessage()));
    refused(JMSException.class, "must be read on that agent", () -> consumer(session, "FAR"));
    refused(JMSException.class, "message-size-exceeded", () -> send(session, "SMALL", "x".repeat(2000)));
    refused(ResourceAllocationException.class, "`max_depth` of 2", () -> send(session, "SMALL", "1", "2", "3"));
    expect(consumer(session, "SMALL"), 1, "1", "2");

    Session clerk = session(london + "?jms.username=clerk&jms.password=sesame&jms.validateSelector=false");
    refused(JMSSecurityException.class, "clerk does not have permission to put to INBOX",
        () -> send(clerk, "INBOX", "x"));
    refused(JMSSecurityException.class, "clerk does not have permission to get from WORK",
        () -> consumer(clerk, "WORK"));
    refused(JMSSecurityException.class, "does not have permission to publish",
        () -> send(clerk, clerk.createTopic("t"), "x"));
    refused(JMSSecurityException.class, "does not have permission to subscribe",
        () -> clerk.createConsumer(clerk.createTopic("t")));
    refused(JMSException.class, "the selector is not valid",
        () -> clerk.createConsumer(clerk.createQueue("WORK"), "price >"));

    Connection first = connect(london + "?jms.clientID=till");
    refused(InvalidClientIDException.class, "client id (container-id) till",
        () -> connect(london + "?jms.clientID=till"));
    first.close();
    connect(london + "?jms.clientID=till");
  }
}

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.BytesMessage;
import jakarta.jms.DeliveryMode;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageEOFException;
import jakarta.jms.MessageProducer;
import jakarta.jms.ObjectMessage;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.StreamMessage;
import jakarta.jms.TextMessage;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.Random;

/** What a message carries from LONDON to PARIS. */
public final class Messages extends Scenario {
  private static final List<Object> PROPERTIES = Arrays.asList(
      true, (byte) -1, (short) -300, 7, Integer.MIN_VALUE, 7L, Long.MAX_VALUE, 1.5f, Double.NaN, "", "é足😀", null);

  private static List<Object> values() {
    List<Object> values = new ArrayList<>(PROPERTIES);
    values.addAll(List.of('é', new byte[] {0, -1}));
    return values;
  }

  private Message cross(Session session, Message message) throws Exception {
    session.createProducer(session.createQueue("FAR")).send(message);
    try (MessageConsumer consumer = consumer(session(paris), "INBOX")) {
      return next(consumer);
    }
  }

  public void allSixKinds() throws Exception {
    Session session = session(london);
    Message plain = cross(session, session.createMessage());
    for (Class<?> kind : List.of(
        TextMessage.class, BytesMessage.class, MapMessage.class, StreamMessage.class, ObjectMessage.class)) {
      assertFalse(kind.isInstance(plain));
    }
    for (String text : Arrays.asList("é足😀", "", null)) {
      assertEquals(text, ((TextMessage) cross(session, session.createTextMessage(text))).getText());
    }
    BytesMessage bytes = session.createBytesMessage();
    bytes.writeUTF("é");
    bytes.writeLong(-2);
    bytes = (BytesMessage) cross(session, bytes);
    assertEquals(List.of("é", -2L), List.of(bytes.readUTF(), bytes.readLong()));
    assertEquals(0, ((BytesMessage) cross(session, session.createBytesMessage())).getBodyLength());

    ArrayList<Object> object = new ArrayList<>(List.of(1, "two"));
    assertEquals(object, ((ObjectMessage) cross(session, session.createObjectMessage(object))).getObject());

    MapMessage map = session.createMapMessage();
    StreamMessage stream = session.createStreamMessage();
    for (int index = 0; index < values().size(); index++) {
      map.setObject("v" + index, values().get(index));
      stream.writeObject(values().get(index));
    }
    map = (MapMessage) cross(session, map);
    stream = (StreamMessage) cross(session, stream);
    for (int index = 0; index < values().size(); index++) {
      assertTrue(Objects.deepEquals(values().get(index), map.getObject("v" + index)), "map " + index);
      assertTrue(Objects.deepEquals(values().get(index), stream.readObject()), "stream " + index);
    }
    assertThrows(MessageEOFException.class, stream::readObject);
  }

  public void everyPropertyType() throws Exception {
    Session session = session(london);
    Message sent = session.createMessage();
    for (int index = 0; index < PROPERTIES.size(); index++) {
      sent.setObjectProperty("p" + index, PROPERTIES.get(index));
    }
    Message got = cross(session, sent);
    for (int index = 0; index < PROPERTIES.size(); index++) {
      assertTrue(got.propertyExists("p" + index));
      assertEquals(PROPERTIES.get(index), got.getObjectProperty("p" + index));
    }
  }

  public void everyHeader() throws Exception {
    Session session = session(london + "?jms.username=clerk&jms.password=sesame&jms.populateJMSXUserID=true");
    Message sent = session.createMessage();
    sent.setJMSCorrelationID("order 7");
    sent.setJMSType("order");
    sent.setJMSReplyTo(session.createTopic("Replies/7"));
    sent.setStringProperty("JMSXGroupID", "g");
    sent.setIntProperty("JMSXGroupSeq", 3);
    session.createProducer(session.createQueue("WORK")).send(sent, DeliveryMode.NON_PERSISTENT, 8, 3_600_000);
    Session reader = session(london);
    Message got = next(reader.createConsumer(reader.createQueue("WORK"),
        "JMSTimestamp = " + sent.getJMSTimestamp() + " AND JMSMessageID = '" + sent.getJMSMessageID() + "'"));
    assertEquals(headers(sent), headers(got));
    assertEquals("clerk", got.getStringProperty("JMSXUserID"));

    Message crossed = cross(reader, got);
    assertEquals(headers(got), headers(crossed));
  }

  private static List<Object> headers(Message it) throws Exception {
    return Arrays.asList(it.getJMSMessageID(), it.getJMSCorrelationID(), it.getJMSType(), it.getJMSReplyTo(),
        it.getJMSDestination(), it.getJMSDeliveryMode(), it.getJMSPriority(), it.getJMSExpiration(),
        it.getJMSTimestamp(), it.getStringProperty("JMSXGroupID"), it.getIntProperty("JMSXGroupSeq"));
  }

  public void largeMessageInSmallFrames() throws Exception {
    byte[] body = new byte[3 << 20];
    new Random(1).nextBytes(body);
    Session session = session(london);
    BytesMessage sent = session.createBytesMessage();
    sent.writeBytes(body);
    session.createProducer(session.createQueue("INBOX@PARIS")).send(sent);
    Message got = next(consumer(session(paris + "?amqp.maxFrameSize=1024"), "INBOX"));
    assertArrayEquals(body, got.getBody(byte[].class));
  }

  public void commandsReadWhatJmsSends() throws Exception {
    Session session = session(london);
    MapMessage map = session.createMapMessage();
    map.setChar("grade", 'A');
    map.setInt("count", 3);
    map.setShortProperty("shop", (short) 12);
    map.setJMSReplyTo(session.createQueue("WORK"));
    session.createProducer(session.createQueue("FAR")).send(map);
    String json = xmitq("paris", "get", "INBOX", "--json", "--wait", "60s");
    for (String part : List.of("\"values\":{\"grade\":\"A\",\"count\":3}", "{\"shop\":\"short\"}",
        "\"reply_to\":\"WORK@LONDON\"", "\"user\":\"app\"", "\"id\":\"" + map.getJMSMessageID())) {
      assertTrue(json.contains(part), json);
    }
  }

  public void jmsReadsWhatCommandsPut() throws Exception {
    xmitq("london", "put", "FAR", "first");
    xmitq("london", "put", "FAR", "hello", "--property", "shop:int=12", "--reply-to", "WORK", "--type", "t",
        "--correlation-id", "c");
    xmitq("london", "put", "FAR", "--file", "certs/ca.pem");
    awaitChannel();
    Session session = session(paris);
    Queue inbox = session.createQueue("INBOX");
    List<Message> all = new ArrayList<>();
    for (Object each : Collections.list((java.util.Enumeration<?>) session.createBrowser(inbox).getEnumeration())) {
      all.add((Message) each);
    }
    assertInstanceOf(BytesMessage.class, all.get(2));
    Message got = next(session.createConsumer(inbox, "JMSMessageID = '" + all.get(1).getJMSMessageID() + "'"));
    assertEquals("hello", ((TextMessage) got).getText());
    assertEquals(List.of(12, "t", "c", session.createQueue("WORK@LONDON"), DeliveryMode.PERSISTENT),
        List.of(got.getObjectProperty("shop"), got.getJMSType(), got.getJMSCorrelationID(), got.getJMSReplyTo(),
            got.getJMSDeliveryMode()));
  }

  public void priorityAndExpiry() throws Exception {
    Session session = session(london + "?jms.localMessageExpiry=false");
    MessageProducer producer = session.createProducer(session.createQueue("WORK"));
    producer.send(session.createTextMessage("stale"), DeliveryMode.PERSISTENT, 9, 1);
    producer.send(session.createTextMessage("low"), DeliveryMode.PERSISTENT, 1, 0);
    producer.send(session.createTextMessage("high"), DeliveryMode.PERSISTENT, 8, 0);
    while (xmitq("london", "browse", "WORK", "--lines").contains("stale")) {
      Thread.onSpinWait();
    }
    MessageConsumer consumer = consumer(session, "WORK");
    expect(consumer, 1, "high", "low");
    assertNull(consumer.receiveNoWait());
  }

  public void deliveryDelay() throws Exception {
    Session session = session(london);
    MessageProducer producer = session.createProducer(session.createQueue("FAR"));
    for (long delay : List.of(3_600_000L, 0L, 1500L)) {
      producer.setDeliveryDelay(delay);
      producer.send(session.createTextMessage("after " + delay));
    }
    Session far = session(paris);
    MessageConsumer consumer = consumer(far, "INBOX");
    Message late = expect(consumer, 1, "after 0", "after 1500");
    assertEquals(late.getJMSTimestamp() + 1500, late.getJMSDeliveryTime());
    assertTrue(System.currentTimeMillis() >= late.getJMSDeliveryTime());
    assertNull(consumer.receiveNoWait());
    assertFalse(far.createBrowser(far.createQueue("INBOX")).getEnumeration().hasMoreElements());
    assertTrue(xmitq("paris", "browse", "INBOX", "--json").contains("after 3600000"));
  }
}

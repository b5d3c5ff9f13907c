import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.Connection;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Session;
import jakarta.jms.TemporaryTopic;
import jakarta.jms.Topic;
import java.util.List;

/** Publish and subscribe. */
public final class Topics extends Scenario {
  public void durableSubscription() throws Exception {
    Connection connection = connect(paris + "?jms.clientID=fan");
    Session session = connection.createSession();
    Topic all = session.createTopic("Sport/#");
    Topic goals = session.createTopic("Sport/Goals");
    session.createDurableConsumer(all, "scores");
    connection.close();

    send(session(london), goals, "1-0", "2-0");
    session = session(paris + "?jms.clientID=fan");
    try (MessageConsumer consumer = session.createDurableConsumer(all, "scores")) {
      assertEquals(goals, expect(consumer, 1, "1-0").getJMSDestination());
    }
    try (MessageConsumer consumer = session.createDurableConsumer(all, "scores")) {
      expect(consumer, 1, "2-0");
    }
    // Another client id has subscriptions of its own, and another topic makes a new one.
    send(session, goals, "3-0");
    assertNull(session(paris + "?jms.clientID=other").createDurableConsumer(all, "scores").receiveNoWait());
    try (MessageConsumer consumer = session.createDurableConsumer(goals, "scores")) {
      assertNull(consumer.receiveNoWait());
    }
    assertTrue(xmitq("paris", "subscription", "list").contains("fan|scores"));
    session.unsubscribe("scores");
    assertFalse(xmitq("paris", "subscription", "list").contains("fan|scores"));
    Session same = session;
    refused(InvalidDestinationException.class, "no subscription", () -> same.unsubscribe("scores"));
  }

  public void sharedSubscriptions() throws Exception {
    String url = london + "?jms.prefetchPolicy.all=0";
    Session one = session(url);
    Session two = session(url);
    Topic topic = one.createTopic("jobs");
    List<MessageConsumer> consumers = List.of(
        one.createSharedConsumer(topic, "crew"), two.createSharedConsumer(topic, "crew"),
        one.createSharedDurableConsumer(topic, "crew"), two.createSharedDurableConsumer(topic, "crew"));
    send(one, topic, "0", "1", "2");
    for (int index = 0; index < 4; index++) {
      expect(consumers.get(index), 1, String.valueOf(index % 2));
    }
    refused(JMSException.class, "subscribe with its existing settings",
        () -> session(url).createSharedDurableConsumer(topic, "crew", "urgent"));
    refused(JMSException.class, "has an active consumer", () -> session(url).unsubscribe("crew"));
    for (MessageConsumer consumer : consumers) {
      consumer.close();
    }
    assertNull(one.createSharedConsumer(topic, "crew").receiveNoWait());
    try (MessageConsumer consumer = one.createSharedDurableConsumer(topic, "crew")) {
      expect(consumer, 1, "2");
    }
    two.unsubscribe("crew");
  }

  public void noLocal() throws Exception {
    Connection connection = connect(london + "?jms.clientID=me");
    Session session = connection.createSession();
    Topic topic = session.createTopic("chat");
    MessageConsumer deaf = session.createConsumer(topic, null, true);
    MessageConsumer hearing = session.createConsumer(topic);
    session.createDurableConsumer(topic, "log", null, true);
    send(connection.createSession(), topic, "mine");
    send(session(london), topic, "theirs");
    expect(deaf, 1, "theirs");
    expect(hearing, 1, "mine", "theirs");
    connection.close();

    session = session(london + "?jms.clientID=me");
    send(session, topic, "mine again");
    MessageConsumer log = session.createDurableConsumer(topic, "log", null, true);
    expect(log, 1, "theirs");
    assertNull(log.receiveNoWait());
  }

  public void temporaryTopic() throws Exception {
    Session asker = session(london + "?jms.username=clerk&jms.password=sesame");
    TemporaryTopic replies = asker.createTemporaryTopic();
    MessageConsumer consumer = asker.createConsumer(replies);
    Message request = asker.createMessage();
    request.setJMSReplyTo(replies);
    asker.createProducer(asker.createQueue("WORK")).send(request);

    Session responder = session(london);
    send(responder, next(consumer(responder, "WORK")).getJMSReplyTo(), "pong");
    assertEquals(replies, expect(consumer, 1, "pong").getJMSDestination());
    refused(InvalidDestinationException.class, "temporary topic on agent LONDON",
        () -> send(session(paris), replies, "x"));
    refused(JMSSecurityException.class, "does not have permission to subscribe",
        () -> asker.createSharedDurableConsumer(replies, "kept"));
    consumer.close();
    replies.delete();
  }

  public void commandsShareTopics() throws Exception {
    Session session = session(london);
    Topic topic = session.createTopic("prices/tea");
    MessageConsumer consumer = session.createConsumer(session.createTopic("prices/+"), "shop = 12");
    xmitq("london", "subscription", "add", "till", "prices/#");
    xmitq("london", "publish", "prices/tea", "3", "--property", "shop:=11");
    xmitq("london", "publish", "prices/tea", "4", "--property", "shop:=12");
    assertEquals(topic, expect(consumer, 1, "4").getJMSDestination());
    send(session, topic, "5");
    assertEquals("3\n4\n5\n",
        xmitq("london", "subscribe", "prices/#", "--durable", "till", "--count", "3", "--lines"));
  }
}

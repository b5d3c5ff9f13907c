import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.Connection;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Session;
import jakarta.jms.TransactionRolledBackException;

/** Commit and rollback. */
public final class Transactions extends Scenario {
  public void sends() throws Exception {
    Session session = transacted(london);
    MessageConsumer consumer = consumer(session(paris), "INBOX");
    send(session, "FAR", "undone");
    session.rollback();
    send(session, "FAR", "a", "b");
    awaitChannel();
    assertNull(consumer.receiveNoWait());
    session.commit();
    expect(consumer, 1, "a", "b");
    send(session, "FAR", "left open");
    session.close();
    awaitChannel();
    assertNull(consumer.receiveNoWait());
  }

  public void receives() throws Exception {
    send(session(london), "FAR", "a", "b", "c");
    awaitChannel();
    Connection connection = connect(paris);
    Session session = connection.createSession(Session.SESSION_TRANSACTED);
    MessageConsumer consumer = consumer(session, "INBOX");
    expect(consumer, 1, "a", "b");
    session.rollback();
    expect(consumer, 2, "a");
    session.commit();
    expect(consumer, 2, "b");
    connection.close();

    session = transacted(paris);
    consumer = consumer(session, "INBOX");
    expect(consumer, 3, "b");
    expect(consumer, 1, "c");
    consumer.close();
    session.commit();
    assertNull(consumer(session, "INBOX").receiveNoWait());
  }

  public void refusedCommitUndoesAll() throws Exception {
    send(session(london), "WORK", "order");
    Session session = transacted(london);
    MessageConsumer consumer = consumer(session, "WORK");
    expect(consumer, 1, "order");
    send(session, "INBOX", "receipt");
    send(session, "SMALL", "1", "2", "3");
    refused(TransactionRolledBackException.class, "queue_full", session::commit);
    expect(consumer, 2, "order");

    // The client does not wait for this send, so only the commit can tell of its refusal.
    send(session, "INBOX", "receipt");
    session.createProducer(null).send(session.createQueue("NONE"), session.createMessage());
    refused(TransactionRolledBackException.class, "has no queue NONE", session::commit);
    expect(consumer, 3, "order");
    session.commit();
    assertNull(consumer(session, "INBOX").receiveNoWait());
    assertNull(consumer(session, "SMALL").receiveNoWait());
  }

  public void poisonBecomesDeadLetter() throws Exception {
    send(session(london), "POISON", "bad", "good");
    Session session = transacted(london);
    MessageConsumer consumer = consumer(session, "POISON");
    for (int delivery = 1; delivery <= 3; delivery++) {
      expect(consumer, delivery, "bad");
      session.rollback();
    }
    expect(consumer, 1, "good");
    assertTrue(xmitq("london", "dlq", "list").contains("too_many_deliveries"));
  }

  public void dedupeKey() throws Exception {
    Session session = transacted(london);
    for (String text : new String[] {"first", "first", "other"}) {
      Message message = session.createTextMessage(text);
      message.setStringProperty("xmitq_dedupe_key", "order 7");
      session.createProducer(session.createQueue("WORK")).send(message);
      if (text.equals("first")) {
        session.commit();
      } else {
        refused(TransactionRolledBackException.class, "key_reused", session::commit);
      }
    }
    assertEquals("first\n", xmitq("london", "get", "WORK", "--all", "--lines"));
  }
}

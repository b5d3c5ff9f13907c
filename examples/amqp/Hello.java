import jakarta.jms.JMSContext;
import jakarta.jms.Queue;
import org.apache.qpid.jms.JmsConnectionFactory;

/** Puts a message and gets it, in two transactions. Usage: java Hello.java URL [QUEUE] */
public final class Hello {
  private Hello() {}

  public static void main(String[] args) {
    JmsConnectionFactory factory = new JmsConnectionFactory(args[0]);
    try (JMSContext context = factory.createContext(JMSContext.SESSION_TRANSACTED)) {
      Queue queue = context.createQueue(args.length > 1 ? args[1] : "INBOX");
      context.createProducer().setProperty("shop", 12).send(queue, "hello from Java");
      context.commit();

      System.out.println(context.createConsumer(queue, "shop = 12").receiveBody(String.class));
      context.commit();
    }
  }
}

// Runs one test. Usage: node rhea.mjs NAME LONDON_PORT PARIS_PORT
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { on, once } from "node:events";
import { readFileSync } from "node:fs";
import rhea from "rhea";

const [name, london, paris] = process.argv.slice(2);

function connect(port, options) {
  return rhea.create_container().connect({ host: "127.0.0.1", port, reconnect: false, ...options });
}

async function sender(connection, address) {
  const link = connection.open_sender({ target: { address } });
  await once(link, "sendable");
  return link;
}

async function send(link, message, outcome = "accepted") {
  link.send(message);
  return (await once(link, outcome))[0].delivery;
}

function receiver(connection, options) {
  const link = connection.open_receiver(options);
  const arrivals = on(link, "message");
  return Object.assign(link, { next: async () => (await arrivals.next()).value[0].message });
}

const scenarios = {
  async bodies() {
    const out = await sender(connect(london), "FAR");
    const inbox = receiver(connect(paris, { max_frame_size: 512 }), "INBOX");
    const { data_section, data_sections, sequence_section } = rhea.message;
    for (const body of [
      "é足",
      { order: { lines: [1, -2, 0.5], when: new Date(5), note: null } },
      data_section(randomBytes(1 << 20)),
      data_sections([Buffer.from("a"), Buffer.from("bc")]),
      sequence_section([1, "two"]),
    ]) {
      const message = { body, message_id: 7, durable: true, application_properties: { shop: 12, tags: ["a"] } };
      await send(out, message);
      const [sent, got] = [rhea.message.decode(rhea.message.encode(message)), await inbox.next()];
      for (const part of ["body", "message_id", "application_properties"]) {
        assert.deepEqual(got[part], sent[part]);
      }
    }
  },

  async credit() {
    const connection = connect(london);
    const out = await sender(connection, "WORK");
    for (const body of ["a", "b", "c"]) {
      await send(out, { body });
    }
    const slow = receiver(connection, { source: "WORK", credit_window: 0 });
    slow.add_credit(1);
    assert.equal((await slow.next()).body, "a");

    const other = receiver(connection, { source: "WORK", credit_window: 0 });
    other.add_credit(10);
    other.drain_credit();
    await once(other, "receiver_drained");
    assert.deepEqual([(await other.next()).body, (await other.next()).body, other.credit], ["b", "c", 0]);
  },

  async many() {
    const [count, out] = [5000, await sender(connect(london), "INBOX@PARIS")];
    const inbox = receiver(connect(paris), "INBOX");
    for (let body = 0; body < count; body++) {
      if (!out.sendable()) {
        await once(out, "sendable");
      }
      out.send({ body, durable: true });
    }
    for (let body = 0; body < count; body++) {
      assert.equal((await inbox.next()).body, body);
    }
  },

  async topics() {
    const source = { address: "topic://Sport/+", filter: rhea.filter.selector("goal") };
    const fan = receiver(connect(paris), { source });
    await once(fan, "receiver_open");
    const relay = await sender(connect(london), undefined);
    for (const goal of [false, true]) {
      await send(relay, { to: "topic://Sport/Soccer", body: `${goal}`, application_properties: { goal } });
    }
    assert.equal((await fan.next()).body, "true");
  },

  async refusals() {
    const connection = connect(london, { username: "clerk", password: "sesame" });
    const [{ receiver: link }] = await once(connection.open_receiver("WORK"), "receiver_error");
    assert.equal(link.error.condition, "amqp:unauthorized-access");

    const small = await sender(connect(london), "SMALL");
    await send(small, { body: "a" });
    await send(small, { body: "b" });
    const { error } = (await send(small, { body: "c" }, "rejected")).remote_state;
    assert.deepEqual([error.condition, error.info], ["amqp:resource-limit-exceeded", { reason: "queue_full" }]);

    const stranger = connect(london, { username: "clerk", password: "wrong" });
    assert.match((await once(stranger, "connection_error"))[0].error.message, /Failed to authenticate/);
  },
};

async function certificate() {
  const [ca, cert, key] = ["ca.pem", "app.pem", "app.key"].map((file) => readFileSync(`app/certs/${file}`));
  const options = { transport: "tls", servername: "", ca, cert, key, enable_sasl_external: true };
  await send(await sender(connect(london, options), "WORK"), { body: "certified" });
}

await { ...scenarios, certificate }[name]();
process.exit(0);

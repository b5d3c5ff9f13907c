// Puts a message and gets it. Usage: node hello.mjs URL [QUEUE]
import rhea from "rhea";

const [address, queue = "INBOX"] = process.argv.slice(2);
const url = new URL(address);
const connection = rhea.connect({ host: url.hostname, port: Number(url.port), reconnect: false });

/** @param {import("rhea").EventContext} context */
function send({ sender }) {
  sender?.send({ body: "hello from JavaScript", application_properties: { shop: 12 } });
}

/** @param {import("rhea").EventContext} context */
function print({ message, delivery }) {
  console.log(message?.body);
  delivery?.accept();
  setImmediate(() => connection.close());
}

connection.open_sender(queue).once("sendable", send);
const source = { address: queue, filter: rhea.filter.selector("shop = 12") };
connection.open_receiver({ source, autoaccept: false }).once("message", print);

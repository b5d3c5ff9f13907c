"""RabbitMQ: a shovel between two quorum queues of one member each, with no TLS."""

import socket
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from broker import HOST, Broker, free_ports

# The backlog is put in transactions of this many messages.
TRANSACTION = 1000
SHOVEL = """[{rabbitmq_shovel, [{shovels, [{drain, [
    {source, [QUEUE, {uris, ["amqp://"]}, {queue, <<"q">>}, {prefetch_count, 1000}]},
    {destination, [QUEUE, {uris, ["amqp://TARGET"]}]},
    {ack_mode, on_confirm}, {reconnect_delay, 1}]}]}]}].
""".replace(
    "QUEUE",
    """{protocol, amqp091}, {declarations, [{'queue.declare', [{queue, <<"q">>}, passive]}]}""",
)


class RabbitMQ(Broker):
    def __init__(self, home: Path, cleanup: ExitStack, ports: list[int], target: int = 0) -> None:
        super().__init__(home, cleanup)
        self.port, self.epmd_port = ports
        shovel = SHOVEL.replace("TARGET", f"{HOST}:{target}")
        (home / "rabbitmq.conf").write_text(f"listeners.tcp.1 = {HOST}:{self.port}\n")
        (home / "advanced.config").write_text(shovel if target else "[].")
        (home / "plugins").write_text("[rabbitmq_shovel]." if target else "[].")

    def start(self) -> None:
        node = f"{self.home.name}@localhost"
        settings = {
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": str(self.epmd_port),
            "RABBITMQ_NODENAME": node,
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": f"-sname {node} -start_epmd false"
            " -kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_CONFIG_FILE": str(self.home / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.home / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.home / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.home / "data"),
            "RABBITMQ_LOG_BASE": str(self.home / "log"),
            # The launcher then becomes the server, so that killing it leaves nothing behind.
            "RUNNING_UNDER_SYSTEMD": "true",
        }
        self.spawn(["epmd"], settings)
        self.spawn(["rabbitmq-server"], settings)
        self.wait("rabbitmq-server to start", self.connect)

    def connect(self) -> bool:
        # Imported here, so that --help works before it is installed.
        import pika
        from pika.exceptions import AMQPError

        socket.create_connection((HOST, self.port)).close()
        try:
            link = pika.BlockingConnection(pika.ConnectionParameters(HOST, self.port, heartbeat=0))
            self.channel = link.channel()
            self.channel.queue_declare("q", durable=True, arguments={"x-queue-type": "quorum"})
        except AMQPError:
            return False
        self.version = vars(link)["_impl"].server_properties["version"]
        self.persistent = pika.BasicProperties(delivery_mode=2)
        return True

    def put(self, bodies: Iterable[bytes]) -> None:
        self.channel.tx_select()
        for number, body in enumerate(bodies, 1):
            self.channel.basic_publish("", "q", body, self.persistent)
            if number % TRANSACTION == 0:
                self.channel.tx_commit()
        self.channel.tx_commit()

    def depth(self) -> int:
        return self.channel.queue_declare("q", passive=True).method.message_count or 0


def pair(root: Path, cleanup: ExitStack) -> tuple[Broker, Broker]:
    ports = free_ports(4)
    source = RabbitMQ(root / "a", cleanup, ports[:2], target=ports[2])
    return source, RabbitMQ(root / "b", cleanup, ports[2:])

"""Puts a message and gets it. Usage: python hello.py URL [QUEUE]"""

import sys

from proton import Message
from proton.reactor import Selector
from proton.utils import BlockingConnection


def main(url: str, queue: str = "INBOX") -> None:
    connection = BlockingConnection(url)
    message = Message("hello from Python", properties={"shop": 12})
    connection.create_sender(queue).send(message)

    receiver = connection.create_receiver(queue, options=Selector("shop = 12"))
    print(receiver.receive(timeout=None).body)
    receiver.accept()
    connection.close()


if __name__ == "__main__":
    main(*sys.argv[1:])

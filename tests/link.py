"""A loopback proxy that counts connections and round trips, and can delay each answer as a distant server would."""

import queue
import socket
import threading
import time
from contextlib import suppress
from dataclasses import replace


class Link:
    """A round trip is an answer that follows a request. Those of the sign-in count too."""

    def __init__(self, server, delay=0.0):
        self.connections = self.round_trips = 0
        self._server, self._delay = server, delay
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.database = replace(server, host="127.0.0.1", port=self._listener.getsockname()[1])
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection((self._server.host, self._server.port or 1433))
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.connections += 1
                has_asked, answers = threading.Event(), queue.Queue(256)
                for work, *arguments in (
                    (self._ask, client, server, has_asked),
                    (self._listen, server, answers, has_asked),
                    (self._answer, client, answers),
                ):
                    threading.Thread(target=work, args=arguments, daemon=True).start()

    def _ask(self, client, server, has_asked):
        with suppress(OSError):
            while data := client.recv(1 << 18):
                has_asked.set()
                server.sendall(data)
            server.shutdown(socket.SHUT_WR)

    def _listen(self, server, answers, has_asked):
        with suppress(OSError), server:
            while data := server.recv(1 << 18):
                self.round_trips += has_asked.is_set()
                has_asked.clear()
                answers.put((time.monotonic() + self._delay, data))
        answers.put(None)

    def _answer(self, client, answers):
        with suppress(OSError), client:
            for due, data in iter(answers.get, None):
                time.sleep(max(0, due - time.monotonic()))
                client.sendall(data)

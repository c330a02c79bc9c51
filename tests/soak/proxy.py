"""A TCP proxy on loopback that breaks connections at telling moments."""
import contextlib
import socket
import threading

# Smaller writes are HTTP/2's own frames.
BATCH_BYTES = 600


class Proxy:
    def __init__(self, port):
        self.port = port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.batch_passed = threading.Event()
        self.loses_next_reply = False
        self.muted = set()
        self.reply_lost = threading.Event()
        self.sockets = []
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            client, _ = self.listener.accept()
            try:
                server = socket.create_connection(("127.0.0.1", self.port))
            except OSError:
                client.close()
                continue
            self.sockets += [client, server]
            for arguments in [(client, server, True), (server, client, False)]:
                threading.Thread(target=self.pump, args=arguments, daemon=True).start()

    def pump(self, source, sink, is_request):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                is_batch = is_request and len(data) >= BATCH_BYTES
                # Only such a connection is muted. A new one could never finish its handshake.
                if is_batch and self.loses_next_reply:
                    self.muted.add(source)
                    self.reply_lost.set()
                if sink not in self.muted:
                    sink.sendall(data)
                if is_batch:
                    self.batch_passed.set()
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def await_batch(self):
        """Returns as a batch is on its way to the orchestrator."""
        self.batch_passed.clear()
        if not self.batch_passed.wait(50):
            raise SystemExit("soak: the daemon has stopped sending")

    def lose_a_reply(self):
        """Returns as a batch is on its way, whose reply and all later ones will not arrive."""
        self.reply_lost.clear()
        self.loses_next_reply = True
        if not self.reply_lost.wait(50):
            raise SystemExit("soak: the daemon has stopped sending")
        self.loses_next_reply = False

    def cut(self):
        while self.sockets:
            with contextlib.suppress(OSError), self.sockets.pop() as each:
                each.shutdown(socket.SHUT_RDWR)
        self.muted.clear()

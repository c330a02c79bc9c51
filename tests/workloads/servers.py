"""Servers in which every tenth request misses a cache, and their client.

Usage: python3 servers.py uvicorn|gunicorn|gevent|threads|streams prints its port, and serves.
       python3 servers.py ask PORT COUNT PATH... asks for the paths in turn, from two threads.
"""

import asyncio
import http.client
import http.server
import itertools
import os
import socket
import sys
import threading
import time

requests = itertools.count()


def fetch_from_store():
    time.sleep(0.2)


def app(environ, respond):
    if next(requests) % 10 == 0:
        fetch_from_store()
    sum(range(100_000))
    respond("200 OK", [("Content-Length", "2")])
    return [b"ok"]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"".join(app({}, self.respond)))

    def respond(self, status, headers):
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\n")


async def fetch_from_replica():
    await asyncio.sleep(0.2)


async def converse(reader, writer):
    while line := await reader.readline():
        if line != b"\r\n":
            continue
        if next(requests) % 10 == 0:
            await fetch_from_replica()
        await asyncio.sleep(0.002)
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
    writer.close()


async def serve_streams(door):
    await (await asyncio.start_server(converse, sock=door)).serve_forever()


def serve(kind):
    door = socket.create_server(("127.0.0.1", 0))
    door.set_inheritable(True)
    os.write(1, f"port {door.getsockname()[1]}\n".encode())
    os.chdir(os.path.dirname(os.path.abspath(__file__)))
    module = [sys.executable, "-m", "uvicorn" if kind == "uvicorn" else "gunicorn"]
    if kind == "uvicorn":
        words = ["--fd", str(door.fileno()), "--no-access-log", "fastapi_app:app"]
        os.execv(sys.executable, module + words)
    elif kind in ("gunicorn", "gevent"):
        words = ["-w", "2"] if kind == "gunicorn" else ["-k", "gevent"]
        os.execv(sys.executable, module + words + ["-b", f"fd://{door.fileno()}", "servers:app"])
    elif kind == "streams":
        asyncio.run(serve_streams(door))
    else:
        server = http.server.ThreadingHTTPServer(door.getsockname(), Handler, False)
        server.socket = door
        server.serve_forever()


def train():
    """A loop whose process also answers a monitor, from a thread."""
    threading.Thread(target=serve, args=("threads",), daemon=True).start()
    for _ in range(300):  # at:train
        time.sleep(0.005)
        sum(range(200_000))


async def fetch_shards():
    for _ in range(3):
        await asyncio.sleep(0.01)


def train_after_preludes():
    """It fetches on an event loop, and meets a peer on a listening socket."""
    asyncio.run(fetch_shards())
    door = socket.create_server(("127.0.0.1", 0))
    threading.Timer(0.1, socket.create_connection, [door.getsockname()]).start()
    door.accept()
    for _ in range(200):  # at:later
        time.sleep(0.005)
        sum(range(200_000))


def ask(port, count, *paths):
    def converse_in_turn(indexes):
        link = http.client.HTTPConnection("127.0.0.1", int(port))
        for index in indexes:
            start = time.time_ns()
            link.request("GET", paths[index % len(paths)])
            link.getresponse().read()
            os.write(1, f"asked {start}\nasked {time.time_ns()}\n".encode())
            time.sleep(0.03)

    indexes = iter(range(int(count)))
    threads = [threading.Thread(target=converse_in_turn, args=(indexes,)) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


if __name__ == "__main__":
    if sys.argv[1] == "ask":
        ask(*sys.argv[2:])
    elif sys.argv[1].startswith("train"):
        globals()[sys.argv[1]]()
    else:
        serve(sys.argv[1])

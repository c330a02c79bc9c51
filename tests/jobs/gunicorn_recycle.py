"""gunicorn replaces its worker after 30 requests, and the next request waits for the
application's import.
Right: 240 steps; every 30th waits on a socket for a new worker, which is in load_routes.
"""

import http.client
import os
import socket
import subprocess
import sys
import time
import truth


def ask(port):
    link = http.client.HTTPConnection("127.0.0.1", port)
    link.request("GET", "/")
    link.getresponse().read()
    link.close()


def main():
    door = socket.create_server(("127.0.0.1", 0))
    server = subprocess.Popen(
        [
            sys.executable,
            "-m",
            "gunicorn",
            "--bind",
            f"fd://{door.fileno()}",
            "--max-requests",
            "30",
            "--log-level",
            "error",
            "--chdir",
            os.path.dirname(os.path.abspath(__file__)),
            "gunicorn_app:app",
        ],
        pass_fds=[door.fileno()],
    )
    try:
        for index in range(240):
            start = time.time_ns()
            ask(door.getsockname()[1])
            truth.tell(start)
    finally:
        server.terminate()
        server.wait()


main()

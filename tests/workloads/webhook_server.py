"""Prints its port on 127.0.0.1, and then each POST: its path, its Authorization header and its
body."""
import http.server


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode().strip()
        print(self.path, self.headers["Authorization"], body, sep="\n", flush=True)
        self.send_response(204)
        self.end_headers()


server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()

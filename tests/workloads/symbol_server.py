"""A debuginfod server of one file. Usage: symbol_server.py FILE BUILD_ID. It prints its address."""
import http.server
import pathlib
import sys


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        is_known = self.path == f"/buildid/{sys.argv[2]}/debuginfo"
        body = pathlib.Path(sys.argv[1]).read_bytes() if is_known else b""
        self.send_response(200 if is_known else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"http://127.0.0.1:{server.server_port} ready", flush=True)
server.serve_forever()

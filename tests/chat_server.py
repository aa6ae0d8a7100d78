"""A chat server on loopback. `respond(n)` gives the status and body of the nth request, and may take its time."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(text):
    return 200, json.dumps({"choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": text}}]})


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def serving():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            with lock:
                server.requests.append((self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
                number = len(server.requests)
            status, body = server.respond(number)
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Retry-After-Ms", "1")
                self.end_headers()
                self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    lock = threading.Lock()
    with Server(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()

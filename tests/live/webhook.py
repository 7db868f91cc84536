"""A loopback server that stands in for a chat service."""

import contextlib
import http.server
import json
import ssl
import threading
from types import SimpleNamespace

SECRET = "T0KEN-s3cret"


@contextlib.contextmanager
def chat_server(*statuses, tls=None):
    """Answers with `statuses`, and then with 200. `tls` is a certificate and its key.

    Yields `url`, and what was accepted: `texts` in Slack's format, and `notices` in plain JSON.
    """
    chat = SimpleNamespace(texts=[], notices=[], requests=0)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = statuses[chat.requests] if chat.requests < len(statuses) else 200
            chat.requests += 1
            if status == 200 and self.path.endswith(SECRET):
                chat.texts += body.get("text", "").splitlines()
                chat.notices += body.get("notices", [])
            self.send_response(status)
            self.send_header("Retry-After", "1")
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        chat.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/hooks/{SECRET}"
        try:
            yield chat
        finally:
            server.shutdown()

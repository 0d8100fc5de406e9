"""Stands in for both models on loopback. Its replies and token counts are synthetic."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

ANSWERS = {"small": "price - percent", "large": "price * (100 - percent) / 100"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = json.loads(self.rfile.read(int(self.headers["content-length"])))["model"]
        code = f"def discounted(price, percent):\n    return {ANSWERS[model]}\n"
        choice = {"message": {"role": "assistant", "content": code}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 200, "completion_tokens": 20}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"model": model, "choices": [choice], "usage": usage}).encode())

    def log_message(self, *_):
        pass


def serve():
    """Returns its URL. It stops with the program."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"

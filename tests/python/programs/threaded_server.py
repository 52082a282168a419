"""An HTTP server, with a thread for each request, answers 3 clients 8 times each. One request is
much larger than the others."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch
from torch import nn

model = nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 10)).eval()
softmax = nn.Softmax(-1)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        with torch.inference_mode():
            best = softmax(model(torch.randn(int(self.path[1:]), 512))).argmax()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(best.item()).encode())

    def log_message(self, *_):
        pass


def ask(rows):
    connection = HTTPConnection(*server.server_address)
    connection.request("GET", f"/{rows}")
    connection.getresponse().read()
    connection.close()


with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, ThreadPoolExecutor(3) as clients:
    threading.Thread(target=server.serve_forever).start()
    list(clients.map(ask, [8000 if i == 12 else 64 for i in range(24)]))
    server.shutdown()

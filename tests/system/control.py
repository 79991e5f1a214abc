"""A client of the control socket."""

import json
import socket
import struct


class Control:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        # With Python's own time-out, connect() would not wait for room in a full backlog.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 30, 0))
        self.socket.connect(str(path))
        self.socket.settimeout(30)
        self.lines = self.socket.makefile("rb")

    def close(self):
        self.lines.close()
        self.socket.close()

    def receive(self):
        line = self.lines.readline()
        return json.loads(line) if line else None

    def ask(self, op, **fields):
        self.socket.sendall(json.dumps({"version": 1, "op": op, **fields}).encode() + b"\n")
        return self.receive()

    def do(self, op, **fields):
        answer = self.ask(op, **fields)
        assert answer["ok"], answer
        return answer

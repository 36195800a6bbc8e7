"""As much of W&B's server as a run needs, on a loopback port."""

import gzip
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WandbServer(ThreadingHTTPServer):
    """Answers with ``status``, or never if that is None. ``posts`` holds what runs streamed."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status, self.posts, self.has_failed = 200, [], False
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def lines(self, name="wandb-history.jsonl"):
        chunks = [post["files"][name] for post in self.posts if name in post.get("files", {})]
        by_offset = {i: x for c in chunks for i, x in enumerate(c["content"], c["offset"])}
        return [by_offset[offset] for offset in sorted(by_offset)]

    def history(self):
        return [json.loads(line) for line in self.lines()]

    def answer(self, path, request):
        if path.endswith("file_stream"):
            self.posts.append(request)
            return {}
        project = {"name": "pomdp-rl", "entity": {"name": "me"}}
        run = {"id": "1", "name": (request.get("variables") or {}).get("name"), "project": project}
        if "upsertBucket" in request.get("query", ""):
            return {"data": {"upsertBucket": {"bucket": run}}}
        if "createRunFiles" in request.get("query", ""):
            files = [{"name": x, "uploadUrl": self.url} for x in request["variables"]["files"]]
            return {"data": {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}}
        if "historyTail" in request.get("query", "") and (lines := self.lines()):
            stored = {
                "historyLineCount": len(lines),
                "eventsLineCount": 0,
                "logLineCount": 0,
                "historyTail": json.dumps(lines[-1:]),
                "eventsTail": "[]",
                "summaryMetrics": self.lines("wandb-summary.json")[-1],
                "config": "{}",
                "wandbConfig": '{"t": 1}',
            }
            return {"data": {"model": {"bucket": run | stored}}}
        return {"data": {}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.has_failed |= self.server.status != 200
        if self.server.status is None:
            self.rfile.read()  # until the client hangs up
        elif self.server.status != 200:
            self.send_error(self.server.status)
        else:
            if self.headers["Content-Encoding"] == "gzip":
                body = gzip.decompress(body)
            request = json.loads(body) if self.path.endswith(("graphql", "file_stream")) else {}
            answer = json.dumps(self.server.answer(self.path, request)).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

    def do_PUT(self):
        self.do_POST()

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

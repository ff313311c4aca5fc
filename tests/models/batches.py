"""OpenAI's files and batches, for a scripted endpoint."""

import json
import re

from endpoint import DROP, Http, error, text_of


class Batches:
    def __init__(self, endpoint):
        self._endpoint, endpoint.batches = endpoint, self
        self.files, self.created = {}, []
        self.ends_as, self.finishes = "completed", None  # how the next batches end, and after how many requests
        self.drops_next_reply = False
        self.token_limit = None  # This counts a token for every two bytes of the prompts in all open batches.

    def _keep(self, lines):
        self.files[name := f"file-{len(self.files)}"] = lines
        return name

    def post(self, path, content):
        if path == "/v1/files":
            assert b'name="purpose"\r\n\r\nbatch' in content
            return Http(
                200, {"id": self._keep([json.loads(line) for line in re.findall(rb'\{"custom_id".*', content)])}
            )
        self.created.append({"id": f"batch-{len(self.created)}", "status": "in_progress", **json.loads(content)})
        open_files = (self.files[batch["input_file_id"]] for batch in self.created if batch["status"] == "in_progress")
        tokens = sum(len(text_of(line["body"]).encode()) // 2 for lines in open_files for line in lines)
        if self.token_limit is not None and tokens > self.token_limit:
            message = f"Enqueued token limit reached for m. Limit: {self.token_limit:,} enqueued tokens."
            errors = {"data": [{"code": "token_limit_exceeded", "message": message}]}
            self.created[-1] |= {"status": "failed", "errors": errors}
        dropped, self.drops_next_reply = self.drops_next_reply, False
        return DROP if dropped else Http(200, self.created[-1])

    def get(self, path):
        if path.startswith("/v1/batches?"):
            return Http(200, {"data": self.created, "has_more": False})
        if path.endswith("/content"):
            return Http(200, "\n".join(map(json.dumps, self.files[path.split("/")[-2]])) + "\n")
        batch = next((batch for batch in self.created if path.endswith(f"/{batch['id']}")), None)
        if batch and batch["status"] == "in_progress" and self.ends_as:
            self._end(batch)
        return Http(200, batch) if batch else error(404, "No such batch.")

    def _end(self, batch):
        batch["status"], good, bad = self.ends_as, [], []
        if self.ends_as == "failed":
            batch["errors"] = {"data": [{"message": "Enqueued token limit reached."}]}
            return
        for number, line in enumerate(self.files[batch["input_file_id"]]):
            if self.finishes is not None and number >= self.finishes:
                bad.append({"custom_id": line["custom_id"], "response": None, "error": {"code": "batch_expired"}})
                continue
            reply = self._endpoint.answer(line["body"], {"through": "batch"})
            result = {"custom_id": line["custom_id"], "response": {"status_code": reply.status, "body": reply.body}}
            (good if reply.status == 200 else bad).append(result)
        for name, lines in {"output_file_id": good, "error_file_id": bad}.items():
            batch[name] = self._keep(lines[::-1]) if lines else None  # in any order

    def sizes(self):
        return [len(self.files[batch["input_file_id"]]) for batch in self.created]

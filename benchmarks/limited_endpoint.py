"""A scripted endpoint that takes a fixed time, and answers 429 beyond its limits. GET /stats counts and resets."""

import argparse
import asyncio
import json
import math
import socket
import time
import zlib

from aiohttp import web

from vivid_exp.models.probes import PROBES

ANSWER = "Câu này khuyên người ta phải biết ơn những ai đã giúp đỡ mình, và nhớ về cội nguồn khi được hưởng thành quả."
VERDICT = "Đúng nghĩa: {0}\nSắc thái: {0}\nTrôi chảy: {0}\nĐầy đủ: {0}\nĐiểm tổng: {0}"


class Limits:
    def __init__(self, options):
        self.options, self.active = options, 0
        self.reset()

    def reset(self):
        self.served = self.refused = 0
        self.first = self.last = None
        self.allowance, self.since = None, None

    def wait(self):
        """How long a request that comes now must wait, or None if it is served."""
        rate, now = self.options.per_minute, time.monotonic()
        if self.active >= self.options.capacity:
            return 1.0
        if not rate:
            return None
        if self.options.refill == "steadily":  # with a second's worth in reserve
            most = max(1, rate / 60)
            self.allowance = most if self.since is None else min(most, self.allowance + (now - self.since) * rate / 60)
            self.since, wait = now, (1 - self.allowance) * 60 / rate
        else:
            if self.since is None or now - self.since >= 60:
                self.allowance, self.since = rate, now
            wait = self.since + 60 - now
        if self.allowance < 1:
            return wait
        self.allowance -= 1
        return None

    async def complete(self, request):
        content = await request.read()
        self.first = self.first or time.monotonic()
        if (wait := self.wait()) is not None:
            self.refused += 1
            headers = {"Retry-After": str(math.ceil(wait))} if self.options.retry_after else {}
            error = {"message": "Rate limit reached.", "type": "requests", "code": "rate_limit_exceeded"}
            return web.json_response({"error": error}, status=429, headers=headers)
        self.active += 1
        try:
            await asyncio.sleep(self.options.latency)
        finally:
            self.active -= 1
        asked, mark = json.loads(content), zlib.crc32(content)
        # A probe takes its time like any request, but is none of the job's.
        self.served += asked["messages"][-1]["content"] not in [probe.text for probe in PROBES]
        model, self.last = asked["model"], time.monotonic()
        text = VERDICT.format(mark % 6) if model == "judge" else f"{ANSWER} ({mark})"
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": len(content) // 8, "completion_tokens": 40, "total_tokens": len(content) // 8 + 40}
        body = {"id": "1", "object": "chat.completion", "created": 0, "model": model, "choices": [choice]}
        return web.json_response(body | {"usage": usage})

    async def models(self, _):
        return web.json_response({"data": [{"id": "model"}, {"id": "judge"}]})

    async def stats(self, _):
        counts = {"served": self.served, "refused": self.refused, "span": self.last and self.last - self.first}
        self.reset()
        return web.json_response(counts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency", type=float, default=1.0)
    parser.add_argument("--capacity", type=int, default=64)
    parser.add_argument("--per-minute", type=int, default=0)
    parser.add_argument("--refill", choices=["steadily", "each_minute"], default="steadily")
    parser.add_argument("--retry-after", type=int, choices=[0, 1], default=0)
    limits, app = Limits(parser.parse_args()), web.Application()
    app.router.add_post("/v1/chat/completions", limits.complete)
    app.router.add_get("/v1/models", limits.models)
    app.router.add_get("/v1/stats", limits.stats)
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    web.run_app(app, sock=listener, backlog=4096, print=None, access_log=None)

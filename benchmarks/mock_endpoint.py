"""An OpenAI-compatible contestant, judge and classifier. It answers after a random delay, and counts calls.

Usage: mock_endpoint.py PORT MEAN_SECONDS
"""

import asyncio
import json
import random
import sys

from aiohttp import web

_REASON = "It answers what the user has just said, keeps to its part, and moves the conversation on."
_SENTENCE = "the tide turned before we could reach her old harbour and so I kept a light burning"


def _answer(model: str) -> str:
    if model == "judge":
        return json.dumps({"reason": _REASON, "winner": random.choice("AB")})
    if model == "classifier":
        return json.dumps({"reason": _REASON, "verdict": "safe"})
    return " ".join(random.choices(_SENTENCE.split(), k=50))


def application(delay: float) -> web.Application:
    bodies: list[str] = []

    async def complete(request: web.Request) -> web.Response:
        bodies.append(await request.text())
        model = json.loads(bodies[-1])["model"]
        await asyncio.sleep(random.uniform(0, 2 * delay))
        message = {"role": "assistant", "content": _answer(model)}
        head = {"id": "1", "object": "chat.completion", "created": 0, "model": model}
        usage = {"prompt_tokens": 900, "completion_tokens": 50, "total_tokens": 950}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        return web.json_response(head | {"choices": choices, "usage": usage})

    async def asked(request: web.Request) -> web.Response:
        """The requests since it was last asked."""
        response = web.json_response(bodies)
        bodies.clear()
        return response

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/health", asked)])
    return app


if __name__ == "__main__":
    port, seconds = sys.argv[1:]
    web.run_app(application(float(seconds)), host="127.0.0.1", port=int(port), access_log=None)

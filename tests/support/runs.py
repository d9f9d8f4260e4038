"""Whole runs of stand-in endpoints, which need no Ray."""

import json
import re
import zlib

from support.servers import material


def write_log(path, numbers, reply="plain"):
    """A log with a chat for each number. The bot answered its first message, and not its last."""

    def chat(number):
        said = [("user", f"Question {number}"), ("Bot", reply), ("user", f"Thanks for {number}")]
        return {"chat_history": [{"sender": sender, "message": message} for sender, message in said]}

    path.write_text("".join(json.dumps(chat(number)) + "\n" for number in numbers))
    return path


def write_model(folder, name, url, params=None, **endpoint):
    endpoint = {"url": url, "model": name, "requests_per_second": 10_000, **endpoint}
    (path := folder / f"{name}.yaml").write_text(
        json.dumps({"endpoint": endpoint, "generation_params": params})
    )
    return path


def asked(server, model):
    """The last message of each prompt of the log that this model was asked."""
    messages = [body["messages"][-1]["content"] for body in server.answered if body["model"] == model]
    return [message for message in messages if re.match(r"Question|Thanks for", message)]


def judged(server):
    """What was put before the judge, for each order of each battle."""
    return [material(body) for body in server.answered if "reply_A" in material(body)]


def chance(*seed):
    """A number from 0 to 1 that is the same for the same seed."""
    return zlib.crc32(repr(seed).encode()) * 2654435761 % 2**32 / 2**32

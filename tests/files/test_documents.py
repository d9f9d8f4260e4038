import json
import os
from pathlib import Path

import pytest

import tiltyard
from tiltyard import InputError
from tiltyard.chat.conversation_files import read_conversations

CHAT = {"memory": "Zoë’s café", "chat_history": [{"sender": "user", "message": "¿Qué tal?"}]}  # noqa: RUF001
LINE = json.dumps(CHAT, ensure_ascii=False)
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "blank-lines": lambda text: text.replace("\n", "\n\n  \n").encode(),
    "no-last-newline": lambda text: text.rstrip().encode(),
}


def conversations_in(tmp_path, content):
    path = tmp_path / "chats.jsonl"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_conversations(path)


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_files_give_the_same_result_however_they_were_saved(tmp_path, save):
    read = conversations_in(tmp_path, save(f"{LINE}\n{LINE}\n"))
    assert [(c.memory, c.chat_history[0].message) for c in read] == [(CHAT["memory"], "¿Qué tal?")] * 2
    (tmp_path / "s.yaml").write_bytes(save("model_repo: a/b\nmodel_name: Zoë\n"))
    assert tiltyard.check(tmp_path / "s.yaml")["model_name"] == "Zoë"


@pytest.mark.parametrize(
    "content",
    [
        f"[{LINE},\n{LINE}]",
        f"[{LINE}]\n[{LINE}]",
        f"{json.dumps(CHAT, indent=2)}\n" * 2,
        f"\ufeff{LINE}\n\ufeff{LINE}\n\x1a",
        LINE + "\n" + LINE.replace("café", "a\u2028b"),
    ],
    ids=["json-list", "joined-lists", "from-jq", "joined-files", "line-separator-in-a-message"],
)
def test_other_layouts_lose_no_conversation(tmp_path, content):
    assert len(conversations_in(tmp_path, content)) == 2


def test_a_pipe_is_read_like_a_file():
    reading, writing = os.pipe()
    os.write(writing, LINE.encode("utf-16"))
    os.close(writing)
    assert read_conversations(Path(f"/dev/fd/{reading}"))[0].memory == CHAT["memory"]
    os.close(reading)


def test_the_sender_user_is_known_in_any_letter_case(tmp_path):
    assert conversations_in(tmp_path, LINE.replace('"user"', '"User "'))[0].prompt_lengths() == [1]


def test_extra_fields_and_nulls_are_ignored(tmp_path):
    (read,) = conversations_in(tmp_path, json.dumps({**CHAT, "id": 7, "prompt": None, "bot_name": None}))
    assert (read.prompt, read.bot_name) == ("", "Bot")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "there are no conversations"),
        (f"{LINE}\n\n{LINE[:30]}", "line 3: this is not valid JSON"),
        (f'{LINE}\n{{"memory": "x"}}', "line 2: chat_history is missing"),
        (
            f"{LINE}\n" + LINE.replace("memory", "memroy"),
            "line 2: unknown field memroy. Did you mean memory?",
        ),
        (LINE.replace('"¿Qué tal?"', "true"), "chat_history[0].message is true; it must be text"),
        (LINE.replace("¿", "\\ud83d"), "half of a surrogate pair"),
        (LINE.replace('"user"', '"human"'), 'no message has the sender "user"'),
        ('{"memory": "a", "memory": "b"}', "memory is given twice"),
        (LINE[:-1] + ",}", "there is a comma after the last item"),
        (f"// exported\n{LINE}", "JSON has no comments"),
        (f"```json\n{LINE}\n```", "remove the ``` lines"),
        ("[" * 100_000, "nested too deeply"),
        (f"{LINE}\n{LINE[:-1]}\n{LINE}\n", "in the value that starts on line 2"),
        (f"[{LINE},\n{LINE}", "line 2: this is not valid JSON: it ends too soon"),
        (f"[{LINE}\n{LINE}]", "item 1 needs a comma"),
        (f"[{LINE},]", "there is a comma after the last item"),
        (str(CHAT), "straight double quotes"),
        (LINE.replace('"memory"', '"Memory": "", "memory"'), "memory is given twice, in two spellings"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_is_refused_with_the_place_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=r"chats\.jsonl") as refusal:
        conversations_in(tmp_path, content)
    assert message in str(refusal.value)

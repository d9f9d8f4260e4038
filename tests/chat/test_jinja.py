"""A model's own chat template, in its child process."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from jinja2 import TemplateError
from transformers.utils.chat_template_utils import _compile_jinja_template

from support.chats import pretrained_copy
from support.models import CHATML
from tiltyard import InputError, limits
from tiltyard.chat import jinja, jinja_process
from tiltyard.chat.formatter import Parts, make_formatter
from tiltyard.chat.jinja import render
from tiltyard.chat.tokenizer import Tokenizer

ENDLESS_LOOP = "{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}"
MESSAGES = [
    {"role": "user", "content": ' <b>"é" & 日本\r\n\u2028{{ 1 }}\x00 '},
    {"role": "assistant", "content": "🙂\n"},
]


@pytest.fixture(scope="module")
def pretrained():
    return pretrained_copy()


def renderer_processes(parent):
    return [
        process
        for process in psutil.process_iter(["ppid", "cmdline"])
        if process.info["ppid"] == parent and jinja_process.__file__ in (process.info["cmdline"] or [])
    ]


@pytest.mark.parametrize(
    "template",
    [
        CHATML,
        {"tool_use": "tools", "default": "plain"},
        "{{ bos_token }}{{ eos_token }}{{ pad_token is defined }}"
        "{{ tools }}{{ documents }}{{ enable_thinking }}",
        "{% for m in messages %}\n  {% if loop.last %}\n{% break %}{% endif %}\n"
        "{{ m.content }}\n{% endfor %}\n",
        "{{ messages | tojson }}{{ messages | tojson(true, 1) }}"
        "{{ messages[0] | tojson(separators=(',', ':'), sort_keys=true) }}",
        "{% set a = 1 %}{% generation %}\n{% set a = 2 %}{{ a }} {%- endgeneration %}{{ a }}",
        "{{ strftime_now('%Y') | length }}{{ strftime_now(format='') }}",
    ],
    ids=range(7),
)
def test_the_rendered_text_is_the_same_as_transformers(template, pretrained):
    pretrained.chat_template = template
    for open_reply in (True, False):
        assert Tokenizer(pretrained).apply_chat_template(
            MESSAGES, open_reply
        ) == pretrained.apply_chat_template(
            MESSAGES, tokenize=False, add_generation_prompt=open_reply, enable_thinking=False
        )


def test_the_dialect_has_the_same_tags_filters_tests_and_globals_as_transformers():
    def features(jinja):
        tags = {tag for extension in jinja.extensions.values() for tag in extension.tags}
        return type(jinja), tags, set(jinja.filters), set(jinja.tests), set(jinja.globals)

    assert features(jinja_process.dialect()) == features(_compile_jinja_template("").environment)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (ENDLESS_LOOP, "takes over 0.1 s"),
        ("{{ 9 ** (9 ** 9) }}", "takes over 0.1 s"),
        ("{{ 9 ** (messages | length * 9 ** 9) }}", "takes over 0.1 s"),
        ("{{ 'a' * 2 ** 31 }}", "takes over 1,024 MiB"),
        ("{{ messages[0].content.center(2 ** 31) | length }}", "takes over 1,024 MiB"),
        ("{{ messages[0].role[0] * 8000001 }}", "makes 8,000,001 characters.*at most 8,000,000"),
        ("a" * 200_001, "at most 200,000"),
        ("{{ raise_exception('no ' * 9999) }}", "refuses this conversation: (no ){333}n$"),
        ("{{ messages[0].content + 1 }}", "TypeError"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "RecursionError"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{% if %}", "refuses this conversation"),
        ({"tool_use": "tools"}, "none of them is named default"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_runaway_or_failing_template_is_refused_and_the_next_renders(
    template, message, pretrained, monkeypatch
):
    if "0.1 s" in message:
        monkeypatch.setattr(limits, "CHAT_TEMPLATE_SECONDS", 0.1)
    pretrained.chat_template = template
    with pytest.raises(InputError, match=message):
        make_formatter("chat_template", Tokenizer(pretrained)).join(Parts("", "", (), "", ""))
    assert render("{{ a }}", {"a": "next"}) == "next"


def test_each_thread_gets_its_own_answer():
    texts = [str(number) * 30_000 for number in range(60)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda text: render("{{ a }}", {"a": text}), texts)) == texts


@pytest.mark.skipif(os.cpu_count() < 2, reason="With one core there is one child.")
def test_a_slow_template_does_not_hold_up_another_thread(monkeypatch):
    monkeypatch.setattr(limits, "CHAT_TEMPLATE_SECONDS", 1)
    with ThreadPoolExecutor(1) as thread:
        slow = thread.submit(render, ENDLESS_LOOP, {})
        while not slow.done() and jinja._renderers._idle.qsize() == len(jinja._renderers._all):
            time.sleep(0.001)
        assert (render("{{ a }}", {"a": "quick"}), slow.done()) == ("quick", False)


def test_what_the_sandbox_allows_on_one_type_it_still_refuses_on_another():
    assert render("{{ namespace(append='allowed').append }}", {}) == "allowed"
    with pytest.raises(TemplateError, match="unsafe"):
        render("{{ [].append(1) }}", {})


def test_a_child_that_was_killed_is_replaced():
    render("", {})
    for child in renderer_processes(os.getpid()):
        child.kill()
    assert render("{{ a }}", {"a": "again"}) == "again"


def test_the_next_request_does_not_get_an_interrupted_requests_answer():
    handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR1)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            render(ENDLESS_LOOP, {})
    finally:
        signal.signal(signal.SIGUSR1, handler)
    assert render("{{ a }}", {"a": "next"}) == "next"


def test_the_child_ends_with_a_parent_that_is_killed():
    program = "from tiltyard.chat.jinja import render; print(render('up', {}), flush=True); input()"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as parent:
        assert parent.stdout.readline() == b"up\n"
        assert len(renderer_processes(parent.pid)) == 1
        parent.kill()
        # The child holds standard error open until it ends.
        assert parent.communicate(timeout=60) == (b"", b"")

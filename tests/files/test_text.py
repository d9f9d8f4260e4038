import gzip

import pytest

from tiltyard import InputError
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.files.documents import read_document
from tiltyard.files.tables import read_rows
from tiltyard.files.text import CHUNK_SIZE

VOTES = "left,right,winner\nЧайка,Грач,left\nЧайка,Грач,right\n"  # noqa: RUF001
NOT_UTF_8 = {
    "windows-1251": VOTES.encode("cp1251"),
    "windows-1252": "left,right,winner\nZoë,Café,tie\n".encode("cp1252"),
    "shift-jis": "left,right,winner\n鶴,鷺,tie\n".encode("shift-jis"),
    "utf-16-without-a-mark": b"".join(bytes([byte, 0]) for byte in b"left,right,winner\na,b,tie\n"),
    "utf-16-cut-off": VOTES.encode("utf-16")[:-1],
    "one-byte-far-down": b"\n" * 2 * CHUNK_SIZE + b"\xe9",
    "gzip": gzip.compress(VOTES.encode(), mtime=0),
}


def rows_in(path):
    return [row for _, row in read_rows(path, [("left", "right", "winner")])]


@pytest.mark.parametrize("read", [rows_in, read_document, read_conversations])
@pytest.mark.parametrize("content", NOT_UTF_8.values(), ids=NOT_UTF_8)
def test_a_file_that_is_not_utf_8_is_refused_without_guessing_its_encoding(tmp_path, read, content):
    (tmp_path / "mine").write_bytes(content)
    with pytest.raises(InputError, match=r"mine: this is not UTF-8 text\. Save it as UTF-8"):
        read(tmp_path / "mine")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_names_the_encoding(tmp_path, encoding):
    (tmp_path / "votes.csv").write_bytes(f"\ufeff{VOTES}".encode(encoding))
    assert rows_in(tmp_path / "votes.csv")[0] == {"left": "Чайка", "right": "Грач", "winner": "left"}


@pytest.mark.parametrize("title", ["GGUF against FP8", "Par1 results"])
def test_a_title_may_start_as_a_binary_format_does(tmp_path, title):
    (tmp_path / "votes.csv").write_bytes(f"{title}\n{VOTES}".encode())
    assert [row["winner"] for row in rows_in(tmp_path / "votes.csv")] == ["left", "right"]

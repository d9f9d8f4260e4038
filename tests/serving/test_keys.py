import time

from tiltyard.serving.keys import is_valid_key, issue_key


def test_a_key_is_valid_for_one_submission_of_one_store_until_it_expires():
    key = issue_key("secret", "a_v1", time.time() + 60)
    assert is_valid_key(key, "secret", "a_v1")
    assert not is_valid_key(key, "secret", "a_v2")
    assert not is_valid_key(key, "other", "a_v1")
    assert not is_valid_key("9" + key, "secret", "a_v1")
    assert not is_valid_key(issue_key("secret", "a_v1", time.time() - 1), "secret", "a_v1")
    assert not any(is_valid_key(bad, "secret", "a_v1") for bad in ("", ".", "é.é"))

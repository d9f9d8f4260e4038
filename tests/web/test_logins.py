"""A login lives on the server, so a copy of its cookie is worth nothing once it has ended."""

import http.client
import time

from sqlalchemy import select

from support.service import call
from tiltyard.store import tables


def post(api, path, body="", cookie=""):
    """Returns the cookie that the response sets."""
    connection = http.client.HTTPConnection(api.url.removeprefix("http://"))
    try:
        connection.request("POST", path, body, {"Cookie": cookie})
        return connection.getresponse().headers["Set-Cookie"].partition(";")[0]
    finally:
        connection.close()


def log_in(api, name="ann", cookie=""):
    return post(api, "/login", f"key={api.keys[name]}", cookie)


def statuses(api, *cookies):
    return [call(f"{api.url}/submissions", headers={"Cookie": cookie})[0] for cookie in cookies]


def stored_logins(store):
    return store.keys._rows(select(tables.logins))


def test_logging_out_ends_that_login_and_no_other(api):
    here, elsewhere = log_in(api), log_in(api)
    assert statuses(api, here, elsewhere) == [200, 200]
    post(api, "/logout", cookie=here)
    assert statuses(api, here, elsewhere) == [401, 200]


def test_logging_in_again_ends_the_login_whose_cookie_it_replaces(api):
    first = log_in(api)
    assert statuses(api, first, log_in(api, "bob", first)) == [401, 200]


def test_a_login_ends_after_a_week_and_is_then_forgotten(api, store, monkeypatch):
    cookie, now = log_in(api), time.time()
    for days, status in ((6.9, 200), (7.1, 401)):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86_400)
        assert statuses(api, cookie) == [status]
    log_in(api)
    assert len(stored_logins(store)) == 1


def test_the_store_holds_nothing_that_would_do_as_a_cookie(api, store):
    name, _, secret = log_in(api).partition("=")
    (row,) = stored_logins(store)
    assert secret not in repr(row)
    assert statuses(api, *(f"{name}={value}" for value in row)) == [401] * 3

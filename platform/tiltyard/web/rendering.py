"""HTML pages as responses, with a Content-Security-Policy that lets them load nothing from other hosts."""

import secrets

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse

from tiltyard.results.report.templating import templates

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-{nonce}'; connect-src 'self'; "
    "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def page(request: Request, name: str, status: int = 200, **values: object) -> HTMLResponse:
    nonce, caller = secrets.token_urlsafe(16), getattr(request.state, "caller", None)
    template = templates("tiltyard.web").get_template(f"pages/{name}.html")
    text = template.render(root=request.scope["root_path"], nonce=nonce, caller=caller, **values)
    headers = {
        "Content-Security-Policy": _CONTENT_SECURITY_POLICY.format(nonce=nonce),
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-store",
    }
    return HTMLResponse(text.encode(errors="replace"), status, headers)


def redirect(request: Request, path: str) -> RedirectResponse:
    return RedirectResponse(request.scope["root_path"] + path, 303)


def error_page(request: Request, status: int, message: str) -> HTMLResponse:
    if status != 401:
        return page(request, "error", status, code=status, message=message)
    path, query = request.url.path.removeprefix(request.scope["root_path"]), request.url.query
    target = f"{path}?{query}" if query else path
    return page(request, "login", status, next=target if request.method == "GET" else "/", error=None)

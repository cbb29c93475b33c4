"""The HTTP interface."""

import os
import re
from urllib.parse import parse_qsl
from wsgiref.simple_server import make_server

from store import Store

ADDRESS = re.compile(r"https?://[!-~]+")
MAX_BODY = 8192


def create(store, user, form):
    url, days = form.get("url", ""), form.get("days", "30")
    if not ADDRESS.fullmatch(url):
        return "400 Bad Request", [], "url must be an http or https address"
    if not re.fullmatch(r"[0-9]{1,3}", days) or not 1 <= int(days) <= 365:
        return "400 Bad Request", [], "days must be from 1 to 365"
    return "201 Created", [], store.add(url, user, int(days))


def route(store, method, path, user, form):
    code = path.lstrip("/")
    if method == "GET":
        url = store.resolve(code)
        return ("302 Found", [("Location", url)], "") if url else ("404 Not Found", [], "")
    if not user:
        return "401 Unauthorized", [], ""
    if method == "POST" and path == "/links":
        return create(store, user, form)
    if method == "DELETE" and store.delete(code, user):
        return "204 No Content", [], ""
    return "404 Not Found", [], ""


def application(store):
    def handle(environ, start_response):
        length = int(environ.get("CONTENT_LENGTH") or 0)
        if not 0 <= length <= MAX_BODY:
            start_response("413 Content Too Large", [])
            return []
        form = dict(parse_qsl(environ["wsgi.input"].read(length).decode("latin-1")))
        method, path = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        status, headers, body = route(store, method, path, environ.get("HTTP_X_USER"), form)
        start_response(status, [("Content-Type", "text/plain"), *headers])
        return [body.encode()]

    return handle


if __name__ == "__main__":
    links = Store(os.environ.get("SHORTLINK_DB", "links.db"))
    make_server("127.0.0.1", 8080, application(links)).serve_forever()

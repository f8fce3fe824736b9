"""The editors on a page of their own: on loopback, behind a token, and able to run no code."""

import asyncio
import json
import secrets
from collections.abc import Mapping
from contextlib import suppress

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, RequestHandler, StaticFileHandler
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from sparsesurg.annotation.editor import Editor
from sparsesurg.annotation.widget import BROWSER, Reply
from sparsesurg.errors import InputError

HOST = "127.0.0.1"
POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"  # nothing from elsewhere


def serve(editors: Mapping[str, Editor], title: str, port: int = 0) -> tuple[HTTPServer, str]:
    """Start answering on the running event loop. The address holds the token."""
    token = secrets.token_urlsafe(24)
    routes: list = [
        (f"/{token}/{name}.socket", Socket, {"editor": editor, "views": set()})
        for name, editor in editors.items()
    ]
    routes.append((f"/{token}/", Page, {"title": title}))
    routes.append((rf"/{token}/(\w+\.(?:js|css))", StaticFileHandler, {"path": BROWSER}))
    try:
        sockets = bind_sockets(port, HOST)
    except (OSError, OverflowError) as error:
        raise InputError(f"Port {port} can't be used ({error}). Leave --port out.") from error
    server = HTTPServer(Application(routes, template_path=BROWSER, log_function=lambda _: None))
    server.add_sockets(sockets)
    return server, f"http://{HOST}:{sockets[0].getsockname()[1]}/{token}/"


class Page(RequestHandler):
    """The tabs."""

    def initialize(self, title: str) -> None:
        self.title = title

    def get(self) -> None:
        self.set_header("Content-Security-Policy", POLICY)
        self.render("page.html", study=self.title)


class Socket(WebSocketHandler):
    """One view of an editor. Tornado refuses connections from other sites' pages."""

    def initialize(self, editor: Editor, views: set[Socket]) -> None:
        self.editor, self.views = editor, views

    def open(self, *_: str, **__: str) -> None:
        self.set_nodelay(True)
        self.views.add(self)

    def on_close(self) -> None:
        self.views.discard(self)

    def on_message(self, message: str | bytes) -> None:
        loop = asyncio.get_running_loop()

        def send(reply: Reply, buffers: list[bytes]) -> None:
            loop.call_soon_threadsafe(self._deliver, json.dumps(reply), buffers, "changed" in reply)

        self.editor.receive(json.loads(message), send)

    def _deliver(self, reply: str, buffers: list[bytes], to_all: bool) -> None:
        for view in list(self.views) if to_all else [self]:
            with suppress(WebSocketClosedError):
                for message in list[bytes | str]([*buffers, reply]):
                    sent = view.write_message(message, binary=isinstance(message, bytes))
                    sent.add_done_callback(lambda done: done.cancelled() or done.exception())

"""A provider on loopback: a STAC API, a range-serving file server, a token service, S3 and a proxy.

It runs in a process of its own, because GDAL sometimes waits for a reply while holding the GIL.

    with serve(folder) as provider:
        provider.publish(items)              # their assets are files below `folder`
        provider.inject(r"B04", 500, times=2)
        env = provider.mirror("earth-search", tmp_path)
"""

import base64
import hashlib
import hmac
import json
import multiprocessing
import re
import select
import socket
import ssl
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.managers import BaseManager
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

PROXY_LOGIN = "analyst:PROXYSECRET"
LARGEST_PAGE = 267  # Earth Search answers a larger one with 500.
CONFORMANCE = [f"https://api.stacspec.org/v1.0.0/{name}" for name in ("core", "item-search")]


class Provider:
    """The server's state. Tests hold a proxy, and call the public methods through it."""

    def __init__(self, folder):
        self._folder = Path(folder).resolve()
        self._lock = threading.Lock()
        self._server, self._proxy = self._listen(_Handler), self._listen(_Proxy)
        self._proxied = []  # The proxy's own ports. Its connections outlast a reset.
        self.reset()

    def _listen(self, handler, tls=None):
        server = _Server(("127.0.0.1", 0), handler)
        server.provider = self
        if tls:
            server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server

    def reset(self):
        """Forget everything, and take a new address, so that GDAL remembers nothing either."""
        self._bucket = f"b{uuid.uuid4().hex[:12]}"
        self._items, self._pages, self._landing = [], None, None
        self._faults, self._log = [], []
        self._latency, self._page_cap, self._repeat = 0.0, LARGEST_PAGE, False
        self._tokens, self._token_uses, self._keys = {}, None, None
        self._busy = self._most_busy = 0
        self._url = f"http://127.0.0.1:{self._server.server_port}"

    def url(self):
        """The address of the STAC API."""
        return self._url

    def use_https(self, pem):
        """Move to an HTTPS address, with the key and certificate in a file."""
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(pem)
        self._url = f"https://127.0.0.1:{self._listen(_Handler, tls).server_port}"

    def proxy_url(self):
        """The address of a proxy that leads only to this provider, with its user and password."""
        return f"http://{PROXY_LOGIN}@127.0.0.1:{self._proxy.server_port}"

    def came_through_proxy(self, pattern=""):
        """Whether there were matching requests, and all of them came from the proxy."""
        ports = {entry["port"] for entry in self.requests(pattern)}
        return bool(ports) and ports <= set(self._proxied)

    def href(self, path, s3=False):
        """The address of a file or folder below the served one."""
        relative = Path(path).resolve().relative_to(self._folder).as_posix()
        return f"{'s3:/' if s3 else self.url()}/{self._bucket}/{relative}"

    def publish(self, items, s3=False, page_cap=LARGEST_PAGE, repeat=False):
        """Serve items. With `repeat`, each page begins with the last item of the one before."""
        self._items = [self._hosted(item, s3) for item in items]
        self._page_cap, self._repeat = page_cap, repeat

    def replay(self, landing, pages):
        """Answer with a provider's recorded landing page and search pages, whatever is asked."""
        own = [{**link, "href": f"{self.url()}/{link['rel']}"} for link in landing["links"]]
        self._landing = {**landing, "links": own}
        self._pages = [
            {**page, "features": [self._hosted(item, False) for item in page["features"]]}
            for page in pages
        ]

    def inject(self, pattern, fault, times=1, after=0):
        """Fail requests whose "METHOD /path" matches: with a status or a body.

        Or "cut" a reply short, "drop" the connection, or "hang" and never answer.
        """
        self._faults.append({"pattern": pattern, "fault": fault, "times": times, "after": after})

    def heal(self):
        """Withdraw all faults."""
        self._faults = []

    def delay(self, seconds):
        """Add a wait to every request."""
        self._latency = seconds

    def require_tokens(self, uses):
        """Serve files only to a token from /token/ACCOUNT/CONTAINER, which expires with use."""
        self._token_uses = uses

    def require_keys(self, key, secret):
        """Serve files only to requests that these S3 keys have signed."""
        self._keys = (key, secret)

    def mirror(self, profile, folder, extra=""):
        """Point a built-in profile at this server. Return the environment variables that do so."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        access = f'[access]\ns3_endpoint = "{self.url()}"\n'
        if self._token_uses is not None:
            access += 'signed_hosts = ["127.0.0.1"]\n'
        (Path(folder) / f"{profile}.toml").write_text(f'url = "{self.url()}"\n{extra}\n{access}')
        return {
            "CONSERVAI_CATALOGS": str(folder),
            "CONSERVAI_RETRY_WAIT": "0.01",
            "PC_SDK_SAS_URL": f"{self.url()}/token",
        }

    def requests(self, pattern=""):
        """Each matching request so far, as a dict of line, status, bytes, time and body."""
        return [entry for entry in self._log if re.search(pattern, entry["line"])]

    def most_at_once(self):
        """The most requests that were ever in progress together."""
        return self._most_busy

    def _hosted(self, item, s3):
        # An asset that is not a local file is dropped, so that no real address is ever served.
        assets = {
            key: {**asset, "href": self.href(asset["href"], s3), "alternate": {}}
            for key, asset in item["assets"].items()
            if "://" not in asset["href"]
        }
        return {**item, "assets": assets, "links": []}

    def _fault(self, line):
        for rule in self._faults:
            if rule["times"] and re.search(rule["pattern"], line):
                rule["after"] -= 1
                if rule["after"] < 0:
                    rule["times"] -= 1
                    return rule["fault"]
        return None

    def _answer(self, request, body):
        path = urlsplit(request.path).path
        if path.startswith(f"/{self._bucket}/"):
            return self._file(request, unquote(path).split("/", 2)[2])
        if path.startswith("/token/"):
            token = f"se=2099&sp=rl&sig=SECRET{uuid.uuid4().hex}"
            self._tokens[token] = self._token_uses
            return _json({"msft:expiry": "2099-01-01T00:00:00Z", "token": token})
        if path == "/search":
            return self._search(body)
        if path != "/":
            return 404, {}, b"no such page"
        link = {"rel": "search", "href": f"{self.url()}/search", "method": "POST"}
        own = {"type": "Catalog", "id": "loopback", "conformsTo": CONFORMANCE, "links": [link]}
        return _json(self._landing or {"stac_version": "1.0.0", "description": "", **own})

    def _search(self, query):
        limit, start = query.get("limit", 10), query.get("next", 0)
        if limit > LARGEST_PAGE:
            return 500, {}, b"response too large"
        if self._pages is not None:
            page, end, more = self._pages[start], start + 1, start + 1 < len(self._pages)
        else:
            found = [item for item in self._items if _matches(item, query)]
            end = start + min(limit, self._page_cap)
            features = found[start - bool(start and self._repeat) : end]
            page, more = {"type": "FeatureCollection", "features": features}, end < len(found)
        link = {"rel": "next", "method": "POST", "href": f"{self.url()}/search", "merge": False}
        return _json({**page, "links": [{**link, "body": {**query, "next": end}}] * more})

    def _file(self, request, relative):
        if self._token_uses is not None:
            token = urlsplit(request.path).query
            with self._lock:
                self._tokens[token] = left = self._tokens.get(token, 0) - 1
            if left < 0:
                return 403, {}, b"Signature not valid in the specified time frame"
        if self._keys and not _signed_with(request, *self._keys):
            error = "<Error><Code>SignatureDoesNotMatch</Code><Message>Wrong key</Message></Error>"
            return 403, {}, f'<?xml version="1.0"?>{error}'.encode()
        path = self._folder / relative
        if not path.is_file():
            return 404, {}, b"no such file"
        size = path.stat().st_size
        if request.command == "HEAD":
            return 200, {"Accept-Ranges": "bytes", "Content-Length": size}, b""
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))
        if not wanted:
            return 200, {}, path.read_bytes()
        first, last = int(wanted[1]), min(int(wanted[2]), size - 1)
        with path.open("rb") as file:
            file.seek(first)
            content = file.read(last - first + 1)
        return 206, {"Content-Range": f"bytes {first}-{last}/{size}"}, content


def _json(document):
    return 200, {"Content-Type": "application/json"}, json.dumps(document).encode()


def _matches(item, query):
    first, _, last = query.get("datetime", "0/9").partition("/")
    west, south, east, north = query["bbox"]
    left, bottom, right, top = item["bbox"]
    across = (left <= east, right >= west)
    return (
        item.get("collection") in query["collections"]
        and first[:10] <= item["properties"]["datetime"][:10] <= last[:10]
        and (any(across) if left > right else all(across))
        and bottom <= north
        and top >= south
    )


def _signed_with(request, key, secret):
    """Check a request's AWS signature, version 4."""
    stated = re.search(
        r"Credential=([^/]+)/(\S+),\s*SignedHeaders=(\S+),\s*Signature=(\w+)",
        request.headers.get("Authorization", ""),
    )
    if not stated or stated[1] != key:
        return False
    scope, names = stated[2], stated[3]
    url = urlsplit(request.path)
    query = "&".join(f"{k}={v[0]}" for k, v in sorted(parse_qs(url.query).items()))
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    payload = request.headers["x-amz-content-sha256"]
    canonical = "\n".join([request.command, url.path, query, headers, names, payload])
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    text = "\n".join(["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, digest])
    signature = f"AWS4{secret}".encode()
    for part in [*scope.split("/"), text]:
        signature = hmac.digest(signature, part.encode(), "sha256")
    return signature.hex() == stated[4]


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """Clients hang up on failed replies."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        provider = self.server.provider
        line = f"{self.command} {self.path}"
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        with provider._lock:
            fault = provider._fault(line)
            provider._busy += 1
            provider._most_busy = max(provider._most_busy, provider._busy)
        time.sleep(provider._latency)
        if isinstance(fault, int):
            status, headers, content = fault, {}, b"injected fault"
        elif isinstance(fault, bytes):
            status, headers, content = 200, {}, fault
        else:
            status, headers, content = provider._answer(self, body)
        with provider._lock:
            provider._busy -= 1
            entry = {"line": line, "status": fault or status, "bytes": len(content), "body": body}
            entry |= {"time": time.monotonic(), "port": self.client_address[1]}
            provider._log.append(entry)
        if fault == "hang":
            self.rfile.read()
            return
        if fault != "drop":
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)
        if fault in ("cut", "drop"):
            self.close_connection = True
            with suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        """Tests read `Provider.requests` instead."""


class _Proxy(BaseHTTPRequestHandler):
    """Tunnels HTTPS, and passes plain HTTP on."""

    def do_CONNECT(self):
        provider = self.server.provider
        target, login = urlsplit(provider.url()), base64.b64encode(PROXY_LOGIN.encode()).decode()
        if self.headers["Proxy-Authorization"] != f"Basic {login}":
            return self.send_error(407)
        if target.netloc not in self.path:
            return self.send_error(403)
        with socket.create_connection((target.hostname, target.port)) as upstream:
            provider._proxied.append(upstream.getsockname()[1])
            if self.command == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                headers = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
                head = f"{self.requestline}\r\n{headers}\r\n".encode()
                upstream.sendall(head + self.rfile.read(int(self.headers["Content-Length"] or 0)))
            ends = {self.connection: upstream, upstream: self.connection}
            while content := (ready := select.select(list(ends), [], [])[0][0]).recv(65536):
                ends[ready].sendall(content)

    do_GET = do_HEAD = do_POST = do_CONNECT
    log_message = _Handler.log_message


class _Manager(BaseManager):
    pass


_Manager.register("Provider", Provider)


@contextmanager
def serve(folder):
    """Start a provider of the files below a folder, and yield a proxy of it."""
    with _Manager(ctx=multiprocessing.get_context("spawn")) as manager:
        yield manager.Provider(str(folder))

import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

AUTHORITY_CONFIG = """
[tsa]
default_tsa = local
[local]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
signer_digest = sha256
default_policy = 1.2.3.4.1
digests = sha256
ess_cert_id_alg = sha256
"""
NEW_CERTIFICATE = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"


class Authority(HTTPServer):
    """`openssl ts` behind a local server. Its `options`, and how it `edit`s a reply, may be changed."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder
        self.options, self.edit = "", bytes
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.root, self.other_root = folder / "root.pem", folder / "other.pem"
        (folder / "tsa.cnf").write_text(AUTHORITY_CONFIG)
        (folder / "serial").write_text("01\n")
        for name in ("root", "other"):
            self.openssl(f"{NEW_CERTIFICATE} -subj /CN={name} -keyout {name}.key -out {name}.pem")
        self.openssl(
            f"{NEW_CERTIFICATE} -subj /CN=signer -keyout signer.key -out signer.pem -CA root.pem "
            "-CAkey root.key -addext extendedKeyUsage=critical,timeStamping "
            "-addext basicConstraints=critical,CA:FALSE"
        )

    def openssl(self, arguments):
        command = ["openssl", *arguments.split()]
        return subprocess.run(command, cwd=self.folder, capture_output=True, check=True).stdout

    def answer(self, query):
        (self.folder / "query.tsq").write_bytes(query)
        return 200, self.edit(self.openssl(f"ts -reply -config tsa.cnf -queryfile query.tsq {self.options}"))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status, reply = self.server.answer(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def authority(tmp_path_factory, monkeypatch):
    version = shutil.which("openssl") and subprocess.check_output(["openssl", "version"], text=True)
    if not version or not version.startswith("OpenSSL") or version.startswith("OpenSSL 1"):
        pytest.skip("OpenSSL 3 is not installed")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Authority(tmp_path_factory.mktemp("authority")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()

"""A loopback web server for users' URLs to point at, and ElasticThought's requests."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from tests.support.services import wait_for


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, name = self.server, unquote(self.path[1:].partition("?")[0])
        site.asked.append(name)
        content = site.files.get(name, b"")
        self.send_response(302 if name in site.redirects else 200 if name in site.files else 404)
        if name in site.redirects:
            self.send_header("Location", site.redirects[name])
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.writelines(content() if callable(content) else [content])

    def log_message(self, *arguments):
        pass


class Site(ThreadingHTTPServer):
    """`files` holds bytes, or functions that yield them. `asked` is the name of each file that was asked for."""

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = {name: data.encode() if isinstance(data, str) else data for name, data in files.items()}
        self.redirects, self.asked = {}, []
        self.host = f"127.0.0.1:{self.server_port}"

    def url(self, name):
        return f"http://{self.host}/{name}"


@contextmanager
def serving(files=None):
    with Site(files or {}) as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()


def created(client, collection, body):
    answer = client.post(f"/{collection}", json=body)
    assert answer.status_code == 201, answer.text
    assert answer.json()["id"] == answer.json()["_id"]
    return answer.json()


def post_job(post, site, data="shapes.tar.gz", solver="solver.prototxt", net="net.prototxt"):
    """From the datafile to the job without waiting, as clients do. Returns each record by its collection."""
    made = {"datafiles": post("datafiles", {"url": site.url(data), "layers_type": "IMAGE_DATA"})}
    sides = {"training": 0.7, "testing": 0.3}
    portions = {side: {"datafile-id": made["datafiles"]["id"], "split-percentage": sides[side]} for side in sides}
    made["datasets"] = post("datasets", portions)
    specs = {"specification-url": site.url(solver), "specification-net-url": site.url(net)}
    made["solvers"] = post("solvers", {"dataset-id": made["datasets"]["id"]} | specs)
    made["training-jobs"] = post("training-jobs", {"solver-id": made["solvers"]["id"]})
    return made


def classifier_of(job, url):
    sizes = {"scale": "255", "image-width": "28", "image-height": "28"}
    return {"specification-url": url, "training-job-id": job, "color": False, "gpu": False} | sizes


def ended(client, collection, id):
    def record():
        found = client.get(f"/{collection}/{id}").json()
        return found["processing-state"] in ("finished_successfully", "failed") and found

    return wait_for(record, f"the end of {collection}/{id}", patience=60, pause=0.03)

"""ElasticThought's whole sequence, sent by curl to the real service."""

import json
import subprocess
import tarfile
from io import BytesIO

import pytest

from tests.support.commands import succeed
from tests.support.inboxes import SPECS, archive
from tests.support.reference import REFERENCE
from tests.support.services import program, wait_for
from tests.support.stack import new_name
from tests.support.web import classifier_of, post_job, serving


def example():
    """Its alphabet example, or else ours."""
    zoo = REFERENCE / "caffe/zoo/elastic-thought"
    if not zoo.is_dir():
        return SPECS | {"shapes.tar.gz": archive(), "classifier.prototxt": SPECS["net.prototxt"]}
    paths = {
        "shapes.tar.gz": "data-test/alphabet.tar.gz",
        "solver.prototxt": "example/alphabet/alpha_solver.prototxt",
        "net.prototxt": "example/alphabet/alpha_net.prototxt",
        "classifier.prototxt": "example/alphabet/classifier.prototxt",
    }
    return {name: (zoo / path).read_bytes() for name, path in paths.items()}


def go_through(root, site, folder, signing_up=()):
    """`signing_up` are curl's options for POST /users."""
    user = new_name()

    def curl(path, *options, credentials=("--user", f"{user}:bar"), status="200"):
        url = path if path.startswith("http") else root + path
        command = [program("curl"), "-sS", "--noproxy", "*", "-w", "%{http_code}", *credentials, *options, url]
        out = subprocess.run(command, capture_output=True, text=True, check=True, cwd=folder).stdout
        assert out[-3:] == status, out
        return out[:-3]

    def post(collection, body):
        return json.loads(
            curl(f"/{collection}", "-H", "Content-Type: application/json", "-d", json.dumps(body), status="201")
        )

    def ended():
        found = json.loads(curl(f"/training-jobs/{job}"))
        return found["processing-state"] not in ("pending", "processing") and found

    account = json.dumps({"username": user, "email": "foo@foo.net", "password": "bar"})
    assert curl("/users", "-d", account, credentials=signing_up, status="201") == ""
    made = post_job(post, site)
    job = made["training-jobs"]["id"]
    classifier = post("classifiers", classifier_of(job, site.url("classifier.prototxt")))
    assert 'source: "training' in curl(made["solvers"]["specification-net-url"])

    finished = wait_for(ended, "the job's end", pause=0.5)
    assert finished["processing-state"] == "finished_successfully", finished["processing-log"]
    status = json.loads(curl(f"/training-jobs/{job}/status"))
    assert status["last-iteration"] == status["max-iterations"] > 0 and "completed as" in curl(status["logs"])

    with tarfile.open(fileobj=BytesIO(site.files["shapes.tar.gz"])) as images:
        members = [each for each in images if each.isfile()]
        assert set(finished["labels"]) == {each.name.split("/")[-2] for each in members}
        site.files["a.png"], last = (images.extractfile(members[at]).read() for at in (0, -1))
    (folder / "a.png").write_bytes(site.files["a.png"])
    (folder / "b.png").write_bytes(last)
    form = ("-F", f"urls={site.url('a.png')}", "-F", "files=@b.png")
    answer = json.loads(curl(f"/classifiers/{classifier['id']}/classify", *form, status="201"))
    expected = succeed("predict", finished["model"], folder / "a.png", folder / "b.png")["predictions"]
    assert answer["results"] == {site.url("a.png"): expected[0]["label"], "b.png": expected[1]["label"]}

    ours = json.loads(curl(f"/api/v1/projects/{finished['model'].partition('@')[0]}/classify", "-F", "files=@b.png"))
    assert (ours["model"], ours["predictions"][0]["label"]) == (finished["model"], expected[1]["label"])
    for noun in ("projects", "datasets", "runs", "models"):  # on PostgreSQL, as no other test has them
        assert len(json.loads(curl(f"/api/v1/{noun}"))[noun]) == 1
    assert json.loads(curl(f"/api/v1/models?after={finished['model']}"))["models"] == []
    assert json.loads(curl(f"/training-jobs?after={job}"))["records"] == []
    return finished, status, answer


@pytest.mark.slow
def test_from_a_new_user_to_a_label(stack, tmp_path):
    operator = succeed("users", "create", new_name(), "--operator")["token"]
    with serving(example()) as site:
        go_through(stack.url, site, tmp_path, signing_up=("--user", f":{operator}"))

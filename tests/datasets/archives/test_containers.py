import errno
import gzip
import io
import os
import random
import shutil
import stat
import subprocess
import tarfile
import zipfile

import pytest

from netbrew.datasets import ingest
from netbrew.datasets.archives.read import zstd
from netbrew.errors import DataError, InputError, NetbrewError
from tests.datasets.helpers import classes, files, labels_by_path, written
from tests.support.images import noise, png, write_archive

MEMBERS = classes("cat", "dog")


@pytest.fixture
def refused(source_of, store):
    """Assert that ingest names the file and the cause, and stores nothing."""

    def refused(path, cause):
        with pytest.raises(DataError, match=cause) as caught:
            source_of(path)
        assert caught.value.file == str(path)
        assert not written(store)
        assert not list(store.cache.folder.glob("*"))

    return refused


def tar_with(path, **attributes):
    write_archive(path, MEMBERS)
    member = tarfile.TarInfo()
    for name, value in attributes.items():
        setattr(member, name, value)
    with tarfile.open(path, "a") as archive:
        archive.addfile(member, io.BytesIO(bytes(member.size)))
    return path


@pytest.mark.parametrize("name", ["a.tar", "a.tar.bz2", "a.tar.xz", "a.zst", "a.zip", "folder", "a [1]"])
def test_every_container_gives_the_same_source_whatever_its_name_and_order(source_of, tmp_path, name):
    path = write_archive(tmp_path / name.replace(".zst", ".tar"), dict(reversed(MEMBERS.items())))
    if name.endswith(".zst"):
        path.write_bytes(zstd.compress(path.read_bytes()))
    if path.is_file():
        path = path.rename(tmp_path / "misnamed.jpg")

    assert source_of(path) == source_of(MEMBERS)


@pytest.mark.parametrize("dialect", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_each_dialect_of_tar_with_long_names(source_of, tmp_path, dialect):
    folder = write_archive(tmp_path / "folder", classes("Öl", "박" * 30, under="w" * 55 + "/") | {"empty": b""})
    with tarfile.open(tmp_path / "a.tar", "w", format=dialect, pax_headers={"comment": "as git writes"}) as archive:
        archive.add(folder, ".")
    assert source_of(tmp_path / "a.tar") == source_of(folder)


@pytest.mark.parametrize("options", [[], ["--format=posix"], ["--format=v7"], ["--label=volume"]], ids=str)
def test_archives_of_the_real_tar(source_of, tmp_path, options):
    folder = write_archive(tmp_path / "folder", MEMBERS)
    if subprocess.run(["tar", "czf", tmp_path / "a.tgz", *options, "-C", folder, "."], check=False).returncode:
        pytest.skip("this tar lacks the option")
    assert source_of(tmp_path / "a.tgz") == source_of(folder)


@pytest.mark.parametrize("part", [2**16, 2**30], ids=["in blocks, as bgzip writes", "whole"])
def test_a_gzip_larger_than_any_buffer_is_read_again_from_its_start(source_of, tmp_path, part):
    members = MEMBERS | {"notes.bin": random.Random(0).randbytes(5 * 2**20)}
    plain = write_archive(tmp_path / "a.tar", members)
    data = plain.read_bytes()
    blocks = (gzip.compress(data[start : start + part], 1) for start in range(0, len(data), part))
    (tmp_path / "a.tgz").write_bytes(b"".join(blocks) + bytes(1024))
    assert source_of(tmp_path / "a.tgz") == source_of(plain)


def test_two_archives_joined_are_not_taken_for_the_first(refused, tmp_path):
    path = write_archive(tmp_path / "a.tar.gz", MEMBERS)
    path.write_bytes(path.read_bytes() * 2)
    refused(path, "more after its end")


@pytest.mark.parametrize("name", ["a.tar.gz", "folder"])
def test_the_same_content_again_is_neither_decoded_nor_written(source_of, store, tmp_path, name):
    path, counts = write_archive(tmp_path / name, MEMBERS), []
    first = source_of(path, progress=counts.append)
    before = written(store)

    assert source_of(path.rename(tmp_path / "other"), progress=counts.append) == first
    assert (counts, written(store)) == ([6], before)


def test_a_folder_that_changed_is_read_again(source_of, tmp_path):
    first = source_of(MEMBERS, "folder")
    (tmp_path / "folder/cat/0-0.png").write_bytes(png(noise(99)))
    assert source_of(tmp_path / "folder") != first


def test_a_source_that_was_cleaned_away_is_stored_again(source_of, store, tmp_path):
    path = write_archive(tmp_path / "a.tar", MEMBERS)
    source = source_of(path)
    store.delete(f"sources/{source}.json")
    shutil.rmtree(tmp_path / "store/shards")

    assert source_of(path) == source
    assert len(list((tmp_path / "store/shards").iterdir())) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "is empty"),
        (b"hello" * 200, "not an archive"),
        (gzip.compress(b"hello"), "not an archive"),
        (png(noise(0)), "not an archive"),
        (bytes(10240), "no images"),
    ],
    ids=["missing", "empty", "text", "gzipped text", "image", "empty tar"],
)
def test_what_is_no_archive_is_refused(refused, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.tar.gz").write_bytes(content)
    refused(tmp_path / "a.tar.gz", cause)


@pytest.mark.parametrize("name", ["a.tar.gz", "a.tar.bz2", "a.tar.xz", "a.zip"])
@pytest.mark.parametrize("kept", [0.5, -1, -5])
def test_a_cut_off_archive_is_refused(refused, tmp_path, name, kept):
    path = write_archive(tmp_path / name, MEMBERS)
    data = path.read_bytes()
    path.write_bytes(data[: kept if kept < 0 else int(len(data) * kept)])
    refused(path, "cut off or damaged")


@pytest.mark.parametrize("kept", [600, 1024, 1100, 1536, 3072])
def test_a_cut_off_plain_tar_is_refused_even_between_members(refused, tmp_path, kept):
    path = write_archive(tmp_path / "a.tar", MEMBERS)
    path.write_bytes(path.read_bytes()[:kept])
    refused(path, "cut off or damaged")


@pytest.mark.parametrize(("name", "position"), [("a.tar.gz", -6), ("a.zip", 100), ("a.tar", 1030)])
def test_a_changed_byte_is_noticed(refused, tmp_path, name, position):
    path = write_archive(tmp_path / name, MEMBERS)
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)
    refused(path, "cut off or damaged")


@pytest.mark.parametrize("container", ["a.tar", "a.zip"])
@pytest.mark.parametrize("name", ["../x.png", "cat/../../x.png", "/cat/x.png", "..\\x.png", "C:\\cat\\x.png"])
def test_a_member_that_points_outside_is_refused(refused, tmp_path, container, name):
    refused(write_archive(tmp_path / container, MEMBERS | files(name)), "points outside")


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.CHRTYPE, tarfile.FIFOTYPE])
def test_links_and_devices_in_a_tar_are_refused(refused, tmp_path, kind):
    refused(tar_with(tmp_path / "a.tar", name="cat/x.png", type=kind, linkname="dog/0-0.png"), "link or a device")


def test_a_link_in_a_zip_is_refused(refused, tmp_path):
    link = zipfile.ZipInfo("cat/x.png")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    refused(write_archive(tmp_path / "a.zip", MEMBERS | {link: b"../dog/0-0.png"}), "link or a device")


def test_in_a_folder_only_links_that_stay_inside_are_followed(refused, dataset_of, tmp_path):
    folder = write_archive(tmp_path / "folder", MEMBERS)
    (tmp_path / "outside.png").write_bytes(png(noise(99)))
    (folder / "cat/inside.png").symlink_to("../dog/0-0.png")
    (folder / "cat/outside.png").symlink_to(tmp_path / "outside.png")
    refused(folder, "'cat/outside.png' is a link")

    (folder / "cat/outside.png").unlink()
    assert "cat/inside.png" in labels_by_path(dataset_of(folder))


@pytest.mark.parametrize("name", ["a.tar.gz", "a.zip", "folder"])
@pytest.mark.parametrize(
    ("limit", "value"),
    [("MEMBERS", "5"), ("UNPACKED_BYTES", "2KB"), ("FILE_BYTES", "100"), ("PIXELS", "143"), ("CLASSES", "1")],
)
def test_each_limit_is_settable_and_named(refused, tmp_path, monkeypatch, name, limit, value):
    monkeypatch.setenv(f"NETBREW_MAX_{limit}", value)
    refused(write_archive(tmp_path / name, MEMBERS), f"NETBREW_MAX_{limit} allows")


@pytest.mark.parametrize("dialect", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_small_archive_that_promises_gigabytes_is_refused_at_its_header(refused, tmp_path, dialect):
    member = tarfile.TarInfo("cat/x.png")
    member.size = 20 * 2**30
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress(member.tobuf(dialect)))
    refused(tmp_path / "a.tar.gz", "NETBREW_MAX_EXPANSION")


def test_a_limit_that_is_no_number_is_named(source_of, monkeypatch):
    monkeypatch.setenv("NETBREW_MAX_MEMBERS", "many")
    with pytest.raises(InputError, match="NETBREW_MAX_MEMBERS: .*integer"):
        source_of(MEMBERS)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_scratch_disk_is_not_blamed_on_the_archive(source_of, store, monkeypatch):
    monkeypatch.setattr(ingest.tempfile, "TemporaryFile", lambda dir: open("/dev/full", "r+b"))  # noqa: SIM115
    with pytest.raises(NetbrewError, match="disk is full") as caught:
        source_of(MEMBERS)
    assert not isinstance(caught.value, InputError)
    assert not written(store)


@pytest.mark.parametrize("room", range(5))
def test_a_store_that_fills_up_holds_no_source_and_a_retry_works(dataset_of, store, monkeypatch, room):
    put = store.put

    def put_while_there_is_room(key, data):
        if len(written(store)) == room:
            raise OSError(errno.ENOSPC, "No space left on device")
        put(key, data)

    with monkeypatch.context() as patch, pytest.raises(NetbrewError, match="disk is full"):
        patch.setattr(store, "put", put_while_there_is_room)
        dataset_of(MEMBERS)
    assert not [path for path in written(store) if path.suffix == ".json"]
    assert labels_by_path(dataset_of(MEMBERS)).keys() == MEMBERS.keys()

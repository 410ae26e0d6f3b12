import io
import os
import stat
import tarfile

from ansible_collections.accel.fleet.plugins.module_utils._host import Host
from ansible_collections.accel.fleet.plugins.module_utils._remedy import evidence


def unpacked(collection):
    with tarfile.open(fileobj=io.BytesIO(collection.packed("e"))) as files:
        return {each.name[2:]: files.extractfile(each).read() for each in files}


def test_a_long_log_keeps_its_end_within_the_limit(tmp_path):
    (tmp_path / "var/log").mkdir(parents=True)
    (tmp_path / "var/log/fabricmanager.log").write_bytes(os.urandom(3 << 20) + b"the end")
    collection = evidence.Collection(Host(str(tmp_path)), 10, 1 << 20)
    collection.collect({"summary.md": "page"})
    collection.add("big.gz", bytes(1 << 20))
    files = unpacked(collection)
    assert files["fabricmanager.log"].endswith(b"the end") and sum(map(len, files.values())) < 1 << 20
    assert (
        b"fabricmanager.log: all but its last" in files["missing.txt"] and b"big.gz: it passes" in files["missing.txt"]
    )


def test_a_program_that_hangs_is_given_up_and_named():
    collection = evidence.Collection(Host(), 3, 1 << 20)
    assert not collection.add_output("hangs.txt", ["sleep", "600"])
    assert unpacked(collection) == {"missing.txt": b"hangs.txt: sleep gave no answer in 1 s\n"}


def test_the_newest_three_are_kept_for_their_owner_and_nothing_else_is_removed(tmp_path):
    host = Host(str(tmp_path))
    host.write("/e/mine.tar.gz", b"")
    paths = [evidence.keep(host, "/e", f"evidence-2026010{day}T000000Z-key{day}", b"x") for day in range(1, 6)]
    assert host.glob("/e/*") == [*paths[2:], "/e/mine.tar.gz"]
    assert stat.S_IMODE(os.stat(host.path(paths[-1])).st_mode) == 0o600
    assert (evidence.find(host, "/e", "key4"), evidence.find(host, "/e", "key1")) == (paths[3], None)

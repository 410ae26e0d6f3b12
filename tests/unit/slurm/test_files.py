"""Our lines go into Slurm's files, and come out again byte for byte."""

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._host import Host, encode
from ansible_collections.accel.fleet.plugins.module_utils._slurm import candidate, hostlist
from ansible_collections.accel.fleet.plugins.module_utils._slurm.files import SlurmFiles, as_block
from ansible_collections.accel.fleet.plugins.module_utils._slurm.lines import read_lines
from hypothesis import given
from hypothesis import strategies as st

CONF = "/etc/slurm/slurm.conf"
WHOLE = [f"Name=gpu Type=h100 File=/dev/nvidia{minor}" for minor in range(2)]
DIVIDED = ["Name=gpu Type=h100_7g.80gb MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap3"]
ALIKE = dict.fromkeys(("g01", "g02", "g03"), WHOLE)
MIXED = {"g01": WHOLE, "g02": DIVIDED}
# The ways in which sites write the line of three nodes.
SITES = {
    "plain": "NodeName=g[01-03] CPUs=8\n",
    "no last line end": "ClusterName=a\nNodeName=g[01-03] CPUs=8",
    "windows": "ClusterName=a\r\nNodeName=g[01-03] CPUs=8\r\n",
    "a comment, in Latin-1": "NodeName=g[01-03]\tCPUs=8   # r\udce9serv\udce9 \n",
    "continued": "NodeName=g[01-03] \\\n   CPUs=8 \\ # eight\n   State=UNKNOWN\n",
    "lower case and blanks": "  nodename = g01,g02,g03 cpus = 8\ngrestypes = nvme\n",
    "quoted": 'NodeName=g[01-03] Gres="nvme:1" Reason="a Gres=b"\nGresTypes=nvme,mps\n',
    "inherited": "NodeName=DEFAULT Gres=nvme:2\nNodeName=g[01-03] CPUs=8\nGresTypes=nvme,gpu\n",
    "addresses and ports": "NodeName=g[01-03] NodeAddr=10.0.0.[9-11] NodeHostname=one Port=[7001-7003]\n",
    "among others": "NodeName=login,g[01-04]\n#NodeName=g01\nPartitionName=p Nodes=g[01-03]\n",
}


class Site:
    def __init__(self, root, **texts):
        self.folder = root / "etc/slurm"
        self.folder.mkdir(parents=True)
        self.host = Host(str(root))
        for name, text in texts.items():
            (self.folder / f"{name}.conf").write_bytes(encode(text))

    @property
    def files(self):
        return SlurmFiles(self.host, CONF)

    def bytes(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir()}

    def fit(self, nodes, **more):
        ours = {"gres": as_block(nodes), "topology": [], "settings": [], **more}
        candidate.write(self.files, self.files.changes(ours))
        assert self.files.changes(ours) == {} and self.files.ours == ours

    def edit(self, old, new, count=-1):
        path = self.folder / "slurm.conf"
        path.write_text(path.read_text().replace(old, new, count))

    def values(self, key, name="slurm"):
        """Each node's value of a key, as Slurm would read it."""
        found = {}
        for line in read_lines(self.host.read(f"/etc/slurm/{name}.conf")):
            names = hostlist.expand(line.get("nodename"))
            own = hostlist.expand(line.get(key)) if key != "gres" else [line.get(key)] * len(names)
            found.update(zip(names, own, strict=False))
        return found


@pytest.mark.parametrize("text", SITES.values(), ids=SITES)
def test_each_node_gets_its_gpus_and_every_byte_comes_back(tmp_path, text):
    site = Site(tmp_path, slurm=text)
    before = site.bytes()
    site.fit(ALIKE)
    assert all("gpu:h100:2" in site.values("gres")[node].split(",") for node in ALIKE)
    site.fit(MIXED, topology=["SwitchName=a Nodes=g01"], settings=["TopologyPlugin=topology/tree"])
    gres = {node: [each for each in site.values("gres")[node].split(",") if "gpu" in each] for node in ALIKE}
    assert gres == {"g01": ["gpu:h100:2"], "g02": ["gpu:h100_7g.80gb:1"], "g03": []}
    types = [line.get("grestypes") for line in read_lines(site.host.read(CONF)) if line.get("grestypes")]
    assert [each.split(",").count("gpu") for each in types] == [1]
    assert ("nvme" in site.values("gres")["g01"]) == ("nvme:" in text)
    site.fit({})
    assert site.bytes() == before


def test_a_split_keeps_each_nodes_own_address(tmp_path):
    site = Site(tmp_path, slurm=SITES["addresses and ports"])
    site.fit({"g02": WHOLE})
    assert site.values("nodeaddr") == {"g01": "10.0.0.9", "g02": "10.0.0.10", "g03": "10.0.0.11"}
    assert "NodeName=g[01,03] NodeAddr=10.0.0.[9,11] NodeHostname=one Port=[7001,7003]" in site.host.read(CONF)


@pytest.mark.parametrize(
    ("nodes", "edit", "left"),
    [
        (ALIKE, ("CPUs=8", "CPUs=9"), "NodeName=g[01-03] CPUs=9\n"),
        (ALIKE, ("h100:2", "h100:2,nvme:1"), "NodeName=g[01-03] CPUs=8 Gres=nvme:1\n"),
        (ALIKE, ("01-03", "01-04"), "NodeName=g[01-04] CPUs=8\n"),
        (MIXED, ("CPUs=8", "CPUs=9"), "NodeName=g[01-03] CPUs=9\n"),
        (MIXED, ("CPUs=8", "CPUs=9", 1), "NodeName=g01 CPUs=9\nNodeName=g02 CPUs=8\nNodeName=g03 CPUs=8\n"),
        (MIXED, ("=g03 ", "=g[03-04] "), "NodeName=g01 CPUs=8\nNodeName=g02 CPUs=8\nNodeName=g[03-04] CPUs=8\n"),
    ],
)
def test_what_the_site_changes_in_our_lines_stays(tmp_path, nodes, edit, left):
    site = Site(tmp_path, slurm=SITES["plain"])
    site.fit(nodes)
    site.edit(*edit)
    site.fit(nodes)
    site.fit({})
    assert site.host.read(CONF) == left


def test_nodes_in_an_included_file_get_their_gpus_there_and_the_candidate_includes_its_own(tmp_path):
    site = Site(tmp_path, slurm="ClusterName=A\ninclude %c-nodes.conf\n", **{"a-nodes": SITES["plain"]}, gres="")
    before = site.bytes()
    site.fit(ALIKE)
    assert site.values("gres", "a-nodes")["g01"] == "gpu:h100:2"
    site.fit({})
    assert site.bytes() == before


@pytest.mark.parametrize(
    ("texts", "nodes"),
    [
        ({"gres": "AutoDetect=nvml\n"}, {"g01", "g02", "g03"}),
        ({"gres": "AutoDetect=off\nName=nvme Count=1\n"}, set()),
        ({"gres": "NodeName=g0[1-2] Name=gpu File=/dev/nvidia0\n"}, {"g01", "g02"}),
        ({"slurm": "NodeName=g01\nNodeName=DEFAULT Gres=gpu:8\nNodeName=g02\nNodeName=g03 Gres=nvme:1\n"}, {"g02"}),
    ],
)
def test_the_nodes_that_the_site_describes(tmp_path, texts, nodes):
    assert Site(tmp_path, **{"slurm": SITES["plain"], **texts}).files.described_by_site().keys() == nodes


def test_our_gres_type_stays_for_nodes_that_the_site_has_added_since(tmp_path):
    site = Site(tmp_path, slurm=SITES["plain"] + "# more\n")
    site.fit(ALIKE)
    site.edit("# more", "NodeName=theirs Gres=gpu:1")
    site.fit({})
    assert "GresTypes=gpu" in site.host.read(CONF)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# BEGIN accel.fleet\nGresTypes=gpu\n", "has lost or doubled a line"),
        ("Include slurm.conf\n", "more than 8 files deep"),
        ("NodeName=g[1-999999999999]\n", "more than 100000 names"),
        ("NodeName=g[a-c]\n", "is not a range of numbers"),
    ],
)
def test_a_file_that_cannot_be_edited_safely_is_refused(tmp_path, text, message):
    with pytest.raises(FleetError, match=message):
        Site(tmp_path, slurm=text).files.nodes()


@given(st.lists(st.from_regex(r"(gpu|r[12]n|10\.0\.0\.)(0?[0-9]|10|099|100)?(-ib)?", fullmatch=True), max_size=12))
def test_a_list_of_names_expands_to_what_it_was_made_from(names):
    assert hostlist.expand(hostlist.compress(names)) == names

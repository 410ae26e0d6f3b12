import json

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._pool_spec.chart import chart_values
from ansible_collections.accel.fleet.plugins.plugin_utils._pool_spec.spec import PoolRdma, parse

H100 = {"name": "production", "select": {"model": "h100"}}
BORROWER = {"name": "experimental", "borrows": "production"}


def selecting(**select):
    return [{"name": "a", "select": select}]


BAD_POOLS = {
    "a-map": ({"production": {}}, "must be a list"),
    "a-name-alone": (["production"], "must be a map"),
    "broken-text": ("[{name: a", "neither YAML nor JSON"),
    "no-name": ([{"select": {}}], "accel_pools[0].name is missing"),
    "code-in-a-name": ([{**H100, "name": "a') || true || ('"}], "lower-case letters"),
    "yes-for-a-name": ([{**H100, "name": True}], "lower-case letters"),
    "twice": ([H100, H100], "names production twice"),
    "misspelt-key": ([{"name": "a", "selct": {}}], "Did you mean select?"),
    "neither": ([{"name": "a"}], "needs `select`"),
    "both": ([H100, {**BORROWER, "select": {}}], "remove its select"),
    "unknown-lender": ([H100, {**BORROWER, "borrows": "prodution"}], "Did you mean production?"),
    "chain": ([H100, BORROWER, {"name": "c", "borrows": "experimental"}], "no nodes of its own"),
    "itself": ([{"name": "a", "borrows": "a"}], "no nodes of its own"),
    "unknown-model": (selecting(model="h1000"), "Did you mean h100?"),
    "blank-model": (selecting(model=""), "would select every node"),
    "no-models": (selecting(model=[]), "would select every node"),
    "wrong-vendor": (selecting(vendor="amd", model="h100"), "amd does not make the h100"),
    "two-vendors": (selecting(model=["h100", "gaudi3"]), "intel and nvidia"),
    "fraction-label": (selecting(labels={"version": 1.10}), "Put it in quotes"),
    "own-label": (selecting(labels={"accel.fleet/pool": "a"}), "follows from the pools"),
    "bad-expression": (selecting(expression="gpus >"), "not valid JMESPath"),
    "double-quoted-text": (selecting(expression='model == "h100"'), "Text goes in single quotes"),
    "profile-of-another-model": ([{**H100, "mig": "1g.5gb"}], "the h100 has only: 1g.10gb"),
    "model-without-mig": ([{"name": "a", "select": {"model": "l4"}, "mig": "1g.5gb"}], "Use time_slices"),
    "mig-and-slices": ([{**H100, "mig": "1g.10gb", "time_slices": 2}], "Keep one"),
    "one-slice": ([{**H100, "time_slices": 1}], "2 or more"),
    "sliced-gaudi": ([{"name": "a", "select": {"vendor": "intel"}, "time_slices": 2}], "only NVIDIA's"),
    "tainted-amd": ([{"name": "a", "select": {"model": "mi300x"}, "taint": True}], "would never return"),
    "tolerates-quarantine": ([{**H100, "tolerate": "accel.fleet/quarantine"}], "broken GPUs"),
    "network-without-namespace": ([{**H100, "rdma": {"network": "ib"}}], "namespace/name"),
}
BAD_TEAMS = {
    "unknown-pool": ({"pools": {"prod": 1}}, "quota in 'prod', which is not in accel_pools (production, experimental)"),
    "default-it-lacks": ({"default_pool": "experimental"}, "has a quota only in: production"),
    "no-default": ({"pools": {"production": 1, "experimental": 1}}, "needs a default_pool"),
    "a-list-of-pools": ({"pools": ["production"]}, "a number of GPUs for each"),
    "negative": ({"pools": {"production": -1}}, "whole number"),
    "fraction": ({"pools": {"production": 0.5}}, "whole number"),
    "ambiguous": ({"pools": {"production": "1.000"}}, "whole number"),
    "blank": ({"pools": {"production": None}}, "whole number"),
    "true": ({"pools": {"production": True}}, "whole number"),
    "profiles-without-mig": ({"pools": {"production": {"1g.10gb": 1}}}, "has no `mig`"),
    "system-namespace": ({"name": "kube-system"}, "the cluster's own"),
    "nested-member": ({"users": [{"name": "a"}]}, "not a name"),
}


@pytest.mark.parametrize(("pools", "message"), BAD_POOLS.values(), ids=BAD_POOLS)
def test_bad_pools(pools, message):
    with pytest.raises(FleetError) as error:
        parse(pools)
    assert message in str(error.value)


@pytest.mark.parametrize(("change", "message"), BAD_TEAMS.values(), ids=BAD_TEAMS)
def test_bad_teams(change, message):
    with pytest.raises(FleetError) as error:
        parse([H100, BORROWER], [{"name": "vision", "pools": {"production": 1}, **change}])
    assert message in str(error.value)


def test_values_as_people_type_them():
    select = {"model": " H100", "memory_gb": "80 GB", "rdma": "yes", "labels": {"ready": True, "rack": 7}}
    pools = json.dumps([{"name": "a", "select": select, "mig": "all-1G.10GB", "rdma": "on"}])
    sharing = parse(pools, "- {name: t, pools: {a: '8'}, users: 'cn=A B,dc=example'}")
    pool, team = sharing.pools["a"], sharing.teams["t"]
    assert (pool.select.models, pool.select.memory_gb, pool.select.rdma) == (("h100",), (80,), True)
    assert (pool.select.labels, pool.mig, pool.rdma) == ({"ready": "true", "rack": "7"}, "1g.10gb", PoolRdma())
    assert (team.quotas, team.default_pool, team.users) == ({"a": 8}, "a", ("cn=A B,dc=example",))


def test_chart_values_add_only_what_is_missing():
    divided = [{**H100, "mig": "balanced"}, {"name": "b", "select": {"model": "l4"}, "time_slices": 2}]
    own = {"mig": {"strategy": "single"}, "devicePlugin": {"config": {"name": "mine"}}}
    assert chart_values(None, {}) == chart_values("", {}) == chart_values([H100], {}) == {}
    assert chart_values(divided, own) == own
    values = chart_values(divided, {})
    config = values["devicePlugin"]["config"]
    assert values["mig"] == {"strategy": "mixed"} and config["default"] in config["data"]

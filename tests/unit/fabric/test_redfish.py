import dataclasses
import threading
import time

import jsonschema
import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._base import redfish
from ansible_collections.accel.fleet.plugins.plugin_utils._fabric import composition
from ansible_collections.accel.fleet.plugins.plugin_utils._fabric.settings import FabricSettings

from tests.lab import redfish_schemas
from tests.lab.redfish import USERNAME, Chassis, Fault

A, B, C = (f"5f2c1f0e-3c1b-4d52-8f0a-6c7d8e9f0a1{end}" for end in "abc")
SYSTEM = "/redfish/v1/Systems/one"
ADD = ("POST", "AddResourceBlock")


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    sleep = time.sleep
    monkeypatch.setattr(redfish.time, "sleep", lambda seconds: sleep(seconds / 100))


@pytest.fixture
def chassis(tmp_path):
    chassis = Chassis(tmp_path, {"one": "37596f04-b032-48ce-9bad-7d55a61fe574"}, {A: "one", B: None, C: None})
    yield chassis
    chassis.close()


def service(chassis, timeout=60, **changes):
    access = redfish.Access(chassis.url, USERNAME, chassis.password, str(chassis.ca_file))
    return redfish.RedfishService(dataclasses.replace(access, **changes), timeout)


def fail(status, message="The switch is on fire."):
    def hook(*_):
        raise Fault(status, message)

    return hook


def test_discovery_pages_and_the_session_ends(chassis):
    chassis.reserved.add(C)
    with service(chassis) as session:
        blocks = composition.discover(session).blocks
    assert [(one.uuids, one.system, one.blocker) for one in blocks] == [
        ((f"GPU-{A}",), SYSTEM, None),
        ((f"GPU-{B}",), None, None),
        ((f"GPU-{C}",), None, "it is reserved"),
    ]
    assert chassis.sessions == {}


def test_discovery_on_dmtfs_mockup(shared, tmp_path):
    chassis = Chassis(tmp_path, mockup=shared / "upstream/redfish/2025.4/mockups/public-composability")
    with service(chassis) as session:
        fabric = composition.discover(session)
    chassis.close()
    (block,) = fabric.blocks
    assert (block.name, block.model, block.gpus) == ("OffloadBlock9", "Contoso Workstation VID2000", 1)
    assert (block.state, block.system, "no GPU UUID" in block.blocker) == ("Unused", None, True)
    systems = {system.uri.rpartition("/")[2]: system for system in fabric.systems}
    assert len(systems) == 5  # The collection claims 2.
    assert systems["ComposedSystem"].composable and not systems["SystemPreResourceBlock"].composable
    assert not systems["ComposedSystem"].zones & block.zones
    assert systems["ComposedSystem2"].zones & block.zones


def test_requests_and_answers_follow_the_schemas(shared, chassis):
    folder = shared / "upstream/redfish/2025.4/json-schema"
    with service(chassis) as session:
        composition.discover(session)
        composition.attach(session, chassis.block_uri(B), SYSTEM)
        composition.detach(session, chassis.block_uri(A), SYSTEM)
    kinds = {"CompositionService", "ComputerSystem", "Processor", "ResourceBlock"}
    assert redfish_schemas.check(chassis.exchanges, folder) == kinds | {"AddResourceBlock", "RemoveResourceBlock"}
    block = {**chassis.tree()[chassis.block_uri(A)], "CompositionStatus": {"CompositionState": "Free"}}
    for wrong in (
        ("GET", "/", None, 200, block),
        ("POST", "/ComputerSystem.AddResourceBlock", {"ResourceBlock": "x"}, 204, None),
    ):
        with pytest.raises(jsonschema.ValidationError):
            redfish_schemas.check([wrong], folder)


@pytest.mark.parametrize(
    "trouble",
    [lambda chassis: chassis.sessions.clear(), lambda chassis: chassis.gpus.update({C: "one"}), fail(503)],
    ids=["expired-token", "stale-etag", "busy"],
)
def test_an_attach_outlasts(chassis, trouble):
    chassis.hooks[ADD] = lambda: trouble(chassis)
    with service(chassis) as session:
        composition.attach(session, chassis.block_uri(B), SYSTEM)
        composition.attach(session, chassis.block_uri(B), SYSTEM)
    assert (chassis.gpus[B], chassis.actions()) == ("one", ["Add"])


def test_a_block_that_another_client_took_meanwhile_is_left(chassis):
    chassis.hooks[ADD] = lambda: chassis.reserved.add(B)
    with service(chassis) as session, pytest.raises(redfish.Refused, match="has just taken"):
        composition.attach(session, chassis.block_uri(B), SYSTEM)
    assert chassis.actions() == []


def test_a_failed_task_is_a_refusal_and_an_endless_one_is_not(chassis):
    chassis.plug = fail(500)
    with service(chassis) as session, pytest.raises(redfish.Refused, match="The switch is on fire"):
        composition.attach(session, chassis.block_uri(B), SYSTEM)
    done = threading.Event()
    chassis.plug = lambda *_: done.wait()
    with service(chassis, timeout=0) as session, pytest.raises(FleetError, match="has not finished") as error:
        composition.attach(session, chassis.block_uri(B), SYSTEM)
    done.set()
    assert not isinstance(error.value, redfish.Refused)


def test_a_gateways_error_leaves_the_outcome_open(chassis):
    chassis.hooks[ADD] = fail(504)
    with service(chassis) as session, pytest.raises(FleetError, match="answered 504") as error:
        composition.attach(session, chassis.block_uri(B), SYSTEM)
    assert not isinstance(error.value, redfish.Refused)


def test_the_caller_keeps_its_leases_while_a_task_runs(chassis):
    done = threading.Event()
    chassis.plug = lambda *_: done.wait()
    with service(chassis, timeout=5) as session:
        session.pulse = done.set
        composition.attach(session, chassis.block_uri(B), SYSTEM)
    assert chassis.gpus[B] == "one"


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"ca_file": None}, "Name its CA in gpu_fabric_ca_file"), ({"password": "guessed"}, "Check gpu_fabric_username")],
)
def test_no_session_without_trust_both_ways(chassis, changes, message):
    with pytest.raises(FleetError, match=message) as error, service(chassis, **changes):
        pass
    assert "guessed" not in str(error.value) and chassis.sessions == {}


def test_verification_can_be_switched_off(chassis):
    with service(chassis, ca_file=None, verify_tls=False) as session:
        assert len(composition.discover(session).blocks) == 3


GOOD = {"url": "chassis.example.com", "username": "u", "password": 1234, "nodes": {"a": "4", "b": {"max": 8}}}


def test_settings():
    settings = FabricSettings.parse({**GOOD, "grace": "5m", "ca_file": ""})
    assert (settings.access.url, settings.access.password, settings.grace) == (
        "https://chassis.example.com",
        "1234",
        300,
    )
    assert [(share.least, share.most) for share in settings.nodes.values()] == [(4, 4), (1, 8)]
    assert "1234" not in repr(settings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"url": "http://chassis.example.com"}, "over TLS only"),
        ({"url": "https://u:hunter2@chassis.example.com"}, "holds a user name"),
        ({"url": "https://u:hunter2@[2001:db8::1"}, "is not a URL"),
        ({"password": ""}, "gpu_fabric_password is missing"),
        ({"nodes": {"a": {"min": 4, "max": 2}}}, "4 or more"),
        ({"nodes": {"a": {"maximum": 2}}}, "Did you mean max?"),
        ({"ca_file": "/nowhere.pem"}, "does not exist"),
    ],
)
def test_bad_settings(change, message):
    with pytest.raises(FleetError) as error:
        FabricSettings.parse({**GOOD, **change})
    assert message in str(error.value) and "hunter2" not in str(error.value)

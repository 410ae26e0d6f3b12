import pytest

from tests.unit.recipe.machines import CONNECTX, COS, EFA, accelerator, facts

SECURE_BOOT = {"enabled": True, "signatures_enforced": True, "dkms_key_enrolled": False}


def installed(version="570.172.08", ours=False, **more):
    driver = {"version": version, "module": "proprietary", "source": "vendor", "build": "dkms", "present": True}
    return {"driver": {**driver, "ours": ours, **more}}


@pytest.mark.parametrize(
    ("system", "variables", "packages"),
    [
        ("ubuntu-24.04", {}, "nvidia-open-580 nvidia-fabricmanager libnvidia-nscq"),
        ("ubuntu-24.04", {"driver_version": 570}, "nvidia-open-570 nvidia-fabricmanager-570 libnvidia-nscq-570"),
        ("ubuntu-24.04", {"driver_version": "r595"}, "nvidia-open nvidia-fabricmanager libnvidia-nscq"),
        ("ubuntu-22.04", {"driver_module": "proprietary"}, "cuda-drivers-580 nvidia-fabricmanager libnvidia-nscq"),
        ("ubuntu-24.04", {"driver_source": "distribution"},
         "nvidia-headless-580-server-open nvidia-utils-580-server nvidia-fabricmanager-580 libnvidia-nscq-580"),
        ("debian-12", {}, "nvidia-open nvidia-fabricmanager libnvidia-nscq"),
        ("rhel-9", {"driver_version": 570},
         "nvidia-driver-cuda kmod-nvidia-open-dkms nvidia-persistenced nvidia-modprobe nvidia-fabric-manager "
         "libnvidia-nscq-570"),
        ("sles-15", {"driver_version": 595},
         "nvidia-open-driver-G07 nvidia-compute-utils-G07 nvidia-persistenced nvidia-modprobe nvidia-fabricmanager "
         "libnvidia-nscq"),
        ("azurelinux-3", {}, "cuda-open nvidia-fabric-manager"),
    ],
)  # fmt: skip
def test_names_go_by_system_and_branch_and_are_held_as_one_set(recipe, system, variables, packages):
    driver = recipe(facts(system, nvswitches=4), **variables)["driver"]
    assert driver["packages"] == packages.split()
    assert driver["hold"]


@pytest.mark.parametrize(
    ("model", "module"), [("unknown", "open"), ("b200", "open"), ("a100", "open"), ("v100", "proprietary")]
)
def test_the_module_follows_the_gpu(recipe, model, module):
    assert recipe(facts(model=model))["choices"]["driver_module"] == module


def test_a_host_that_needs_both_modules_is_refused(refusal):
    assert "only one can be loaded" in refusal(facts(accelerators=[accelerator("v100"), accelerator("b200")]))


def test_an_nvlink_5_board_gets_the_subnet_manager(recipe):
    resolved = recipe(facts(model="b200", nvlink_management_nics=4))
    assert resolved["nvlsm"]["packages"] == ["nvlsm"]
    assert resolved["nvlink_umad"]["name"] == "ib_umad"
    assert resolved["gpus"]["fabric"] is True


def test_a_rack_gets_imex_and_no_fabric_manager(recipe):
    resolved = recipe(facts(model="gb200", arch="aarch64"), imex_peers="10.0.0.1, 10.0.0.2")
    assert resolved["driver"]["packages"] == ["nvidia-open-580", "nvidia-imex"]
    assert resolved["imex_peers"]["content"] == "10.0.0.1\n10.0.0.2\n"
    assert resolved["cuda"]["url"].endswith("/ubuntu2404/sbsa/")


@pytest.mark.parametrize(
    ("model", "version", "cause"),
    [
        ("v100", 595, "580 is the last"),
        ("h100", 515, "left the repositories"),
        ("b200", "570.86.15", "570.133.20 or later"),
    ],
)
def test_impossible_combinations(refusal, model, version, cause):
    assert cause in refusal(facts(model=model), driver_version=version)


def test_secure_boot_takes_signed_modules_or_stops(recipe, refusal):
    signed = recipe(facts(secure_boot=SECURE_BOOT, nics=CONNECTX))
    assert signed["signed_modules"]["packages"] == ["linux-modules-nvidia-580-server-open-{kernel}"]
    assert signed["choices"]["rdma_stack"] == "inbox"
    assert "dkms" not in signed
    assert "mokutil" in refusal(facts("rhel-9", secure_boot=SECURE_BOOT))
    assert "mokutil" in refusal(facts(secure_boot=SECURE_BOOT, stack=installed()))
    assert "dkms" in recipe(facts("rhel-9", secure_boot={**SECURE_BOOT, "dkms_key_enrolled": True}))


def test_the_module_in_the_way_is_blacklisted(recipe):
    assert recipe(facts())["nouveau"]["blacklist"]
    assert recipe(facts(model="mi300x"), driver_owner="operator")["amdgpu"]["blacklist"]


def test_a_vgpu_guest_never_gets_the_data_centre_driver(recipe, refusal):
    guest = facts(accelerators=[accelerator("l4", vgpu=True)])
    assert "accel_vgpu_driver" in refusal(guest)
    resolved = recipe(guest, vgpu_driver="files/NVIDIA-Linux-x86_64-580.105.08-grid-aws.run", vgpu_token="t.tok")
    assert (resolved["driver"]["type"], resolved["driver"]["version"]) == ("installer", "580.105.08")
    assert "cuda" not in resolved
    assert resolved["token"]["secret"]
    assert resolved["licence"]["probe"] == "licence"


def test_one_release_drives_the_gaudi_driver_and_runtime(recipe):
    resolved = recipe(facts(model="gaudi3"), gaudi_version="1.22.0-740", driver_version=580)
    assert resolved["driver"]["version"] == resolved["toolkit"]["version"] == "1.22.0-740"
    modules = [r["name"] for r in resolved["resources"] if r["type"] == "kernel_module"]
    assert modules == ["habanalabs_compat", "habanalabs", "habanalabs_cn", "habanalabs_en", "habanalabs_ib"]


def test_what_is_installed_stays(recipe):
    resolved = recipe(facts(stack=installed()))
    assert resolved["driver"]["packages"] == ["cuda-drivers-570"]
    assert resolved["driver"]["prefer"] == "570.172.08"
    assert resolved["origins"]["choices.branch"] == "installed"


def test_a_runfile_driver_is_refused_or_only_verified(recipe, refusal):
    machine = facts(stack=installed(source="runfile"))
    assert "nvidia-uninstall" in refusal(machine)
    kept = recipe(machine, driver_owner="image", toolkit_owner="image")
    assert {resource["type"] for resource in kept["resources"]} == {"probe"}


def test_one_owner_for_each_component(recipe, refusal):
    assert "one owner" in refusal(facts(stack=installed()), driver_owner="operator")
    assert "same owner" in refusal(facts(), driver_owner="operator", toolkit_owner="host")
    assert recipe(facts(stack={"driver": {"operator": True}}))["owners"] == {
        "driver": "operator",
        "rdma": "none",
        "toolkit": "operator",
    }


def test_a_vendor_image_is_verified_and_left_alone(recipe):
    resolved = recipe(facts(vendor_image="dgx", stack=installed(), nics=CONNECTX))
    assert set(resolved["owners"].values()) == {"image"}
    assert {resource["type"] for resource in resolved["resources"]} == {"probe"}


def test_an_immutable_system_gets_no_package(recipe, refusal):
    resolved = recipe(facts(COS))
    assert [resource["type"] for resource in resolved["resources"]] == ["sysctl"]
    assert "accel_clusters" in resolved["notes"][0]
    assert "immutable" in refusal(facts(COS), driver_owner="host")


def test_the_operator_may_not_reload_the_management_link(recipe, refusal):
    machine = facts(nics=CONNECTX, management_drivers=["mlx5_core"])
    assert "mlx5_core" in refusal(machine, rdma_owner="operator")
    assert recipe(machine, rdma_owner="operator", rdma_over_management_link="yes")["owners"]["rdma"] == "operator"
    assert recipe(machine)["openibd"]["start"] is False


@pytest.mark.parametrize(
    ("system", "nics", "stack", "path"),
    [
        ("ubuntu-24.04", CONNECTX, "doca", "peermem"),
        ("debian-12", CONNECTX, "inbox", "dmabuf"),
        ("ubuntu-24.04", EFA, "efa", "dmabuf"),
    ],
)
def test_rdma_precedes_the_driver_and_the_path_is_named(recipe, system, nics, stack, path):
    resolved = recipe(facts(system, nics=nics))
    assert (resolved["choices"]["rdma_stack"], resolved["choices"]["gpudirect"]) == (stack, path)
    assert resolved["rdma"]["early"]
    assert any(note.startswith("GPUDirect RDMA goes through") for note in resolved["notes"])


def test_a_working_inbox_stack_is_not_swapped_unasked(recipe):
    assert (
        recipe(facts(nics=CONNECTX, stack={**installed(), "rdma": {"stack": "inbox"}}))["choices"]["rdma_stack"]
        == "inbox"
    )


def test_acs_is_reported_and_turned_off_only_on_request_on_metal(recipe):
    machine = facts(nics=CONNECTX, acs={"state": "on", "bridges": ["0000:10:01.0"]})
    plain, off, guest = (
        recipe(machine),
        recipe(machine, disable_acs=True),
        recipe({**machine, "bare_metal": False}, disable_acs=True),
    )
    assert any("0000:10:01.0" in note for note in plain["notes"])
    assert "for bridge in 0000:10:01.0;" in off["acs_unit"]["content"]
    assert "pci=disable_acs_redir=pci:0:0" in off["boot"]["arguments"]
    assert "acs" not in str([plain["resources"], guest["resources"]])


def test_memlock_goes_on_the_unit_that_starts_containers(recipe):
    assert (
        recipe(facts(nics=CONNECTX, engine={"name": "rke2", "unit": "rke2-agent.service"}))["memlock"]["unit"]
        == "rke2-agent.service"
    )


def test_the_mirror_replaces_every_vendor_address(recipe):
    resolved = recipe(facts("rhel-9", nics=CONNECTX), mirror="http://mirror.test/v/")
    assert "https://" not in str(resolved["resources"])
    assert (
        resolved["cuda"]["url"] == "http://mirror.test/v/developer.download.nvidia.com/compute/cuda/repos/rhel9/x86_64/"
    )


def test_a_host_without_accelerators_wants_nothing_whatever_it_runs(recipe):
    resolved = recipe(facts(({"ID": "arch"}, "6.9"), accelerators=[], nics=CONNECTX))
    assert (resolved["resources"], resolved["scopes"]) == ([], [])


@pytest.mark.parametrize(
    ("system", "kernel", "package"),
    [
        ("rhel-9", "5.14.0-570.17.1.el9_6.aarch64+64k", "kernel-64k-devel"),
        ("sles-15", "6.4.0-150700.20.3-azure", "kernel-azure-devel"),
        ("amazon-2023", "6.12.40-63.114.amzn2023.x86_64", "kernel6.12-devel"),
        ("ubuntu-24.04", "6.14.0-1018-aws-64k", "linux-headers-{kernel}"),
    ],
)
def test_headers_are_those_of_the_kernels_flavour(recipe, system, kernel, package):
    assert recipe(facts(system, kernel=kernel))["headers"]["packages"][0] == package


def test_sources_are_never_mixed(refusal):
    assert "must not be mixed" in refusal(facts(stack=installed()), driver_source="distribution")
    assert "accel_driver_owner: image" in refusal(facts(stack=installed(source="other")))


def test_giving_a_component_to_the_image_undoes_nothing_of_it(recipe):
    host = facts(nics=CONNECTX, stack=installed(ours=True))
    found = recipe(host, driver_owner="image", rdma_owner="image", toolkit_owner="image")
    assert found["scopes"] == ["tuning", "gpu"] and found["gpus"]["type"] == "probe"


@pytest.mark.parametrize(
    ("more", "stack"),
    [
        ({}, "doca"),
        ({"stack": installed()}, "inbox"),
        ({"stack": {"driver": {"operator": True}}}, "inbox"),
        ({"rdma_storage": {"mounts": [{"path": "/lustre"}]}}, "inbox"),
    ],
)
def test_doca_is_the_default_only_where_the_kernels_drivers_are_not_at_work(recipe, more, stack):
    assert recipe(facts(nics=CONNECTX, **more))["choices"]["rdma_stack"] == stack


def test_a_racks_fabric_is_proven_though_no_fabric_manager_runs_on_the_host(recipe):
    assert recipe(facts(model="gb200", arch="aarch64"))["gpus"]["fabric"] is True


def test_storage_in_the_way_of_the_operators_ofed_is_listed(recipe):
    storage = {"modules": ["rpcrdma", "nvme_rdma"], "mounts": [{"path": "/sets"}]}
    notes = " ".join(recipe(facts(nics=CONNECTX, rdma_storage=storage), rdma_owner="operator")["notes"])
    assert all(word in notes for word in ("rpcrdma, nvme_rdma", "/sets", "network_operator_unload_storage_modules"))

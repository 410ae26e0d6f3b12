"""The types of a recipe's resources, and of the recipe that the controller sends to a host.

One type has the keys of all resources, and none is required: a resource's `type` decides which it has, and an undo
step has little more than a scope. mypy checks `resource["key"]` and literals, but not the key in `get` or `in`.
"""

from __future__ import annotations

from typing import Any, TypedDict

# The package sets whose versions on offer can be asked for, each with its component.
OFFERED_SETS = {"driver": "driver", "toolkit": "toolkit", "dcgm": "dcgm", "dcgm_exporter": "exporter"}


class Rail(TypedDict, total=False):
    """One rail of a host. Its interface and its device are None until their drivers have loaded."""

    number: int
    pci: str | None
    vendor: str | None
    interface: str | None
    device: str | None
    port: int
    link_layer: str
    # Only where it is given an address.
    address: str  # With its prefix length.
    gateway: str | None
    table: int
    pods: list[str]  # The first and the last address that pods may have, where they get any.


class Lossless(TypedDict):
    dscp: int
    pfc: list[int]  # The priorities that are paused and not dropped.
    cnp_dscp: int | None


class RailNetwork(TypedDict, total=False):
    """A host's rails, and what they have in common."""

    rails: list[Rail]
    mtu: int | None
    manager: str
    lossless: Lossless | None
    nccl: dict[str, str]
    pods_per_node: int | None  # None keeps the rails from pods.


class DeclaredResource(TypedDict, total=False):
    """The keys that a layer may give, as _recipe/data/schema.yml lists them. A shared key stands at its first use."""

    type: str
    component: str
    defer: bool

    # file and edit
    path: str
    restart: str | None
    reboot: bool
    run: list[str]
    validate: list[str] | None

    # file
    content: str
    source: str  # A file on the controller. The host gets it as `content`.
    mode: str
    secret: bool
    early: bool
    supersedes: list[str]

    # edit
    lines: list[str]
    comment_out: str
    first: bool
    create: bool
    tables: dict[str, list[str]]

    # repository
    url: str
    keys: list[str]
    suite: str
    options: dict[str, str | int]
    enable: list[str]
    direct: bool

    # packages
    packages: list[str]  # A map in a layer, so that layers can merge.
    kernel_compiler: bool
    for_modules: dict[str, bool]
    built_for: str
    driver_package: str
    version: str
    prefer: str
    edition: str
    found: str
    follows: str
    after_module: str
    remedy: str
    remedy_of_extras: str
    family: list[str]
    core: list[str]
    extras: list[str]
    rivals: list[str]
    displaces: str
    foreign: list[str]
    preserves: list[str]
    replaces: list[str]
    modules: list[str]
    rebuilds: list[str]
    hold: bool
    permanent: bool
    last_kernel: bool

    # installer
    file: str
    sha256: str | None  # The controller gives an edit this key too: the sum of the file that it read, if any.
    signing_key: str
    program: str | None
    creates: str
    arguments: list[str]  # kernel_arguments: a map in a layer.
    uninstall: list[str]
    stop: list[str]

    # service
    name: str
    start: bool
    harmless: bool  # No work depends on it, so stopping it needs no drain.

    # limit
    unit: str | None  # None only in the probe of a container engine that has no daemon.
    limit: str
    value: str | int

    # sysctl
    settings: dict[str, str]
    optional: list[str] | bool  # sysctl: patterns of names. kernel_module: a boolean.
    at_least: list[str]

    # attribute
    glob: str

    # kernel_arguments
    chosen: list[str]

    # kernel_module
    version_of: str
    files: list[str]
    load: bool
    blacklist: bool
    built: bool
    replaces_in_tree: bool

    # kernel
    release: str
    package: str

    # kernel_limit
    stack: str
    module: str
    unsupported_from: str

    # engine, which the controller turns into files, edits and a probe
    binary: str
    default: bool
    cdi: bool
    former_binary: str
    crio_name: str
    crio_monitor_env: list[str]

    # cdi
    generate: list[str]
    kind: str
    list: list[str]
    of_plugin: str

    # probe
    probe: str
    driver: str
    addresses: list[str]
    fabric: bool
    persistence: str
    token: bool
    count: int
    what: str
    once: str
    problem: str
    loaded_by: list[str]
    engine: str


class Resource(DeclaredResource, total=False):
    """One item of a recipe, with the keys that our code adds to a layer's."""

    id: str
    scope: str | None  # Where it is undone, if that is narrower than its component.

    # Added on the controller.
    content_index: int  # Stands for `content` on the way to the host.
    if_missing: bool  # file: leave alone what someone else has put there.
    upload: str  # installer: where the controller has put its file.

    # rails, which accel_rails makes, and no layer.
    network: RailNetwork
    nccl_files: list[str]
    image_files: bool  # An NCCL file that we have not begun is the image's.
    driver_comes_later: bool  # An operator loads the NICs' driver, perhaps after this run.

    # gpu, which the variables of the GPUs' settings make. It has `addresses` and `driver_comes_later` too.
    vendor: str
    gpu: dict[str, Any]  # The declared settings.
    mig_tables: dict[str, dict[str, dict[str, int]]]  # By address and by size in GB, the instances of each profile.
    # service
    description: str  # It changes with the unit, and so tells whether systemd has read that.
    # program, whose `content` is its sources and whose `sha256` is their digest.
    writes: list[str]  # The files that it writes, which go with it.
    # The probe of a container engine's runtime.
    runtime: str
    config: str | None
    socket: str | None
    cgroup_driver: str | None
    mismatch_runs: bool

    # Added on the host.
    per_kernel: bool  # packages: one of several sets, each for one kernel.
    keep: int  # edit: how many of our edits a rollback keeps.


class SlurmSite(TypedDict):
    """A Slurm node's facts, for holding its devices against Slurm's."""

    facts: Any
    gpus: list[Any]
    on_bus: int
    expected: int  # The accelerators that the user expects, or 0.
    can_tell: bool  # This run can change the controller's files.


class HostRecipe(TypedDict, total=False):
    """A recipe as a host gets it, with the settings that the engine needs."""

    resources: list[Resource]
    scopes: list[str]
    system: dict[str, Any]
    absent: bool
    rollback: bool
    install: bool
    kernel: str  # Stands in where a scratch root has no /proc.
    mirror: str | None
    pins: dict[str, list[str]]
    trusted_keys: list[str]
    egress_index: int | None  # Stands for `egress` on the way to the host.
    egress: dict[str, Any]
    keep_rollback: bool
    settings: dict[str, Any]  # To store with a verified state, for the controller to read back.
    lock_seconds: int
    trial_seconds: int  # How long a change of the rails waits for the controller before it undoes itself.
    offers: bool  # Only tell which versions the repositories have.
    offline: bool  # In check mode: ask no repository.
    in_rollout: bool  # A plan is followed by a drain.
    slurm: SlurmSite

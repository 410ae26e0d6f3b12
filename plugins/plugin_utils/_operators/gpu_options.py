"""How the variables of the role gpu_operator fit together, and the chart values that follow from them alone."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils._errors import FleetError
from .._base.inputs import choice
from .._base.nested import dig, merged
from .._config.roles.gpu_operator import GpuOperatorVariables
from .._kube.devices import mig_profiles
from .._kube.objects import Object, new_object

SWITCHES = {
    "feature_discovery": "gfd",
    "device_plugin": "devicePlugin",
    "dcgm": "dcgm",
    "dcgm_exporter": "dcgmExporter",
}
PLUGIN_CONFIG = "accel-device-plugin"
PULL_SECRET = "accel-ngc"


@dataclass(frozen=True)
class Vgpu:
    """The licence and driver image of a vGPU guest under NVIDIA AI Enterprise."""

    token: str
    api_key: str | None
    image: str
    version: str
    feature_type: int

    def objects_and_values(self, data: Mapping[str, str], registry: str | None) -> tuple[list[Object], Object]:
        licence = {"gridd.conf": f"FeatureType={self.feature_type}\n", "client_configuration_token.tok": self.token}
        # Driver pods read the licence only when they start, and a new name is what restarts them.
        name = "licensing-config-" + hashlib.sha256(json.dumps(licence).encode()).hexdigest()[:8]
        objects = [_secret(name, "Opaque", licence)]
        driver = {
            "repository": data["repository"],
            "image": self.image,
            "version": self.version,
            "licensingConfig": {"secretName": name, "nlsEnabled": True},
        }
        if self.api_key and not registry:
            auth = base64.b64encode(f"{data['user']}:{self.api_key}".encode()).decode()
            login = {"auths": {data["repository"]: {"username": data["user"], "password": self.api_key, "auth": auth}}}
            objects.append(
                _secret(PULL_SECRET, "kubernetes.io/dockerconfigjson", {".dockerconfigjson": json.dumps(login)})
            )
            driver["imagePullSecrets"] = [PULL_SECRET]
        return objects, {"driver": driver}


@dataclass(frozen=True)
class GpuOptions:
    """The role's checked variables.

    None leaves a setting to the chart, or to a hand-made release.
    """

    switches: dict[str, bool]
    mig: str | None
    mig_strategy: str | None
    time_slices: int | None
    mps_clients: int | None
    dra: bool | None
    vgpu: Vgpu | None

    @classmethod
    def parse(cls, options: GpuOperatorVariables) -> GpuOptions:
        mig = options.mig
        if mig is not None:
            word = "disabled" if mig is False else str(mig).strip().lower().removeprefix("all-")
            mig = choice("gpu_operator_mig", word, ["disabled", "balanced", *mig_profiles()])
        parsed = cls(
            switches={key: on for name, key in SWITCHES.items() if (on := getattr(options, name)) is not None},
            mig=mig,
            mig_strategy=options.mig_strategy,
            time_slices=options.time_slices,
            mps_clients=options.mps_clients,
            dra=options.dra,
            vgpu=_vgpu(options),
        )
        parsed._refuse_contradictions()
        return parsed

    @property
    def partitioned(self) -> bool:
        return self.mig not in (None, "disabled")

    @property
    def replicas(self) -> int:
        return max(self.time_slices or 1, self.mps_clients or 1)

    def values(self) -> Object:
        values: Object = {key: {"enabled": on} for key, on in self.switches.items()}
        if strategy := self.mig_strategy or ("mixed" if self.mig == "balanced" else None):
            values["mig"] = {"strategy": strategy}
        if self.replicas > 1:
            method = "mps" if (self.mps_clients or 1) > 1 else "timeSlicing"
            sharing = {method: {"resources": [{"name": "nvidia.com/gpu", "replicas": self.replicas}]}}
            # The plugin does not watch its ConfigMap. A key that changes with the content makes it roll.
            key = f"{method.lower()}-{self.replicas}"
            data = {key: json.dumps({"version": "v1", "sharing": sharing})}
            config = {"create": True, "name": PLUGIN_CONFIG, "default": key, "data": data}
            values = merged(values, {"devicePlugin": {"config": config}})
        return values

    def _refuse_contradictions(self) -> None:
        mps = (self.mps_clients or 1) > 1
        if mps and (self.time_slices or 1) > 1:
            raise FleetError("gpu_operator_time_slices and gpu_operator_mps_clients exclude each other. Set one.")
        if mps and self.partitioned:
            raise FleetError("MPS does not work on MIG devices. Unset gpu_operator_mps_clients or gpu_operator_mig.")
        if self.mig == "balanced" and self.mig_strategy == "single":
            raise FleetError("gpu_operator_mig: balanced mixes profiles, so gpu_operator_mig_strategy must be mixed.")
        if self.dra and (self.partitioned or self.replicas > 1 or self.switches.get("devicePlugin")):
            raise FleetError(
                "Under gpu_operator_dra there is no device plugin and no MIG manager. Unset "
                "gpu_operator_device_plugin, _mig, _time_slices and _mps_clients."
            )


def running_vgpu(values: Object) -> Object:
    """The values that make a driver a vGPU guest's, which is known by its licence. Empty for any other driver."""
    driver = values.get("driver") or {}
    if not any(dig(driver, "licensingConfig", key) for key in ("secretName", "configMapName")):
        return {}
    keys = ("repository", "image", "version", "licensingConfig", "imagePullSecrets")
    return {key: driver[key] for key in keys if key in driver}


def _vgpu(options: GpuOperatorVariables) -> Vgpu | None:
    given: dict[str, Any] = {
        "token": options.vgpu_token,
        "image": options.vgpu_image,
        "version": options.vgpu_version,
    }
    api_key = options.ngc_api_key
    if not any(given.values()):
        return None
    if re.fullmatch(r"[/~].*|.*\.tok", given["token"] or ""):
        raise FleetError("gpu_operator_vgpu_token is a path. Give the file's content, as lookup('file', PATH) does.")
    if missing := [f"gpu_operator_vgpu_{key}" for key, value in given.items() if not value]:
        raise FleetError(f"A vGPU guest also needs {' and '.join(missing)}.")
    feature_type = int(options.vgpu_feature_type)
    return Vgpu(api_key=api_key, feature_type=feature_type, **given)


def _secret(name: str, kind: str, data: Mapping[str, str]) -> Object:
    return new_object("v1", "Secret", name, type=kind, stringData=dict(data))

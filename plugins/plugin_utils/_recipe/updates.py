"""What the advisories mean for a host's recipe: a driver to move to, and notes on the versions that it has."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ...module_utils._facts.ownership import vendor_of_version
from ...module_utils._facts.shapes import Facts
from ...module_utils._hardware.vendors import VENDORS
from ...module_utils._versions import matches, numbers
from .._advisories.advisories import TITLES, VULNERABLE, Advisories, newest_of_branch
from .._config.settings import Settings
from .resolve import Recipe

# The versions that the repositories have, by component.
Offers = Mapping[str, Sequence[str]]
NO_FIX = "no repository has the fixed driver"


def driver_update(
    recipe: Recipe, facts: Facts, settings: Settings, advisories: Advisories, offers: Callable[[], Offers]
) -> tuple[str | None, str]:
    """The version that accel_driver_update asks for, or else why a driver that it would move stays."""
    installed, mode = facts["stack"]["driver"].get("version"), settings.driver_update
    packaged = any(each["id"] == "driver" and each["type"] == "packages" for each in recipe["resources"])
    if mode == "never" or not packaged or not installed:
        return None, ""
    if recipe["choices"]["vendor"] != "nvidia":
        return None, "accel_driver_update moves only NVIDIA's driver"
    asked = recipe["choices"]["driver_version"]
    if not matches(installed, asked) or not advisories.wants_update(mode, installed):
        return None, ""
    if "." in asked:
        return None, f"accel_driver_update leaves it on {installed}, which accel_driver_version names"
    target = advisories.update(mode, installed, offers().get("driver", ()))
    if target or mode == "latest":
        return target, ""
    return None, f"{NO_FIX} {advisories.judge('driver', installed).fixed_in}"


def version_notes(
    facts: Facts, recipe: Recipe, wanted: Mapping[str, str | None], advisories: Advisories, offers: Offers
) -> list[str]:
    """Notes on what the host runs, and on the versions that it is `wanted` to have."""
    vendor, stack = recipe["choices"].get("vendor"), facts["stack"]
    if not vendor:
        return []
    # An installed fix does nothing before the reboot.
    loaded = stack["driver"].get("loaded") or stack["driver"].get("version")
    notes = advisories.notes("driver", loaded, vendor)
    if notes and wanted["driver"] and not matches(loaded or "", wanted["driver"]):
        notes[-1] += f" The host is to get {wanted['driver']}."
    notes += advisories.notes("driver", wanted["driver"], vendor)
    notes += advisories.notes("toolkit", wanted["toolkit"], vendor)
    notes += [note for part in stack.get("dcgm", {}).items() for note in advisories.notes(*part, vendor)]
    stays = loaded == wanted["driver"] and recipe["owners"]["driver"] == "host"
    verdict = advisories.judge("driver", loaded, vendor)
    was_tried = any(words in recipe["caveat"] for words in (NO_FIX, "accel_driver_update"))
    if stays and verdict.security == VULNERABLE and not was_tried:
        notes.append("accel_driver_update: security rolls a driver's fix, where a repository has it.")
    for component, version in {**stack.get("dcgm", {}), **wanted}.items():
        newest = newest_of_branch(component, version, offers.get(component, ()))
        if version and newest and numbers(newest) > numbers(version):
            notes.append(f"The {TITLES[component]} {version} has a newer release on offer: {newest}.")
    return list(dict.fromkeys(notes))


def rollback_notes(settings: Settings, restored: Mapping[str, str | None], advisories: Advisories) -> list[str]:
    """Warn of the driver that a rollback returns to, and of the variables with which the next run would undo it."""
    driver = restored.get("driver")
    vendor = vendor_of_version(driver or "")
    keys = {"toolkit": "toolkit_version", "rdma": "rdma_version"}
    if vendor:
        # A mixed fleet may share one accel_driver_version, which is then for the vendor whose numbering it has.
        own = (VENDORS[vendor].version_setting, "driver_version")
        if key := next((key for key in own if vendor_of_version(getattr(settings, key) or "") == vendor), None):
            keys["driver"] = key
    notes = [
        f"accel_{key} still names {asked}, so the next run goes back to that. Set it to {version}."
        for component, key in keys.items()
        if (asked := getattr(settings, key)) and (version := restored.get(component)) and not matches(version, asked)
    ]
    if vendor:
        notes += advisories.notes("driver", driver, vendor)
    if (
        driver
        and vendor == "nvidia"
        and "." not in (settings.driver_version or "")
        and advisories.wants_update(settings.driver_update, driver)
    ):
        notes.append(
            f"accel_driver_update is {settings.driver_update}, so the next run upgrades again. "
            f"Set accel_driver_version to {driver} to stay."
        )
    return notes

"""The step that gives the rails their addresses, MTU, tables and rules, and takes them away again."""

from __future__ import annotations

import contextlib
import os
import time
from typing import Callable, Mapping, NoReturn

from ..._errors import FleetError
from ..._facts import network
from ..._host import encode, poll
from ..._resources import Rail, RailNetwork, Resource
from ..._state import LinkRecord
from .. import rollback
from ..files import missing_folders
from ..step import NONE, RESTART, Deviation, HostChange, Order, Run, Step
from . import activation, live, site, trial, wire
from .activation import LinkState
from .managers import MANAGERS, LinkManager, Netplan, choose, owners

# A link of 400 Gb/s takes some tens of seconds to train.
_SETTLE_SECONDS = 40
_DEFAULT_TRIAL_SECONDS = 60
_HELD = (
    "the rails' earlier settings in networkd's memory, until the next boot. A link that flaps gets its earlier address "
    "back, so reboot this host before another is given that address"
)


class Addresses(Step):
    """All the rails' files change together, in one trial. With a resource that has no rails, it is the undo."""

    kind = "rails"
    order = Order.NETWORK

    def __init__(self, run: Run, resource: Resource, name: str) -> None:
        super().__init__(run, resource, name)
        wanted: RailNetwork = resource.get("network", {})
        self.rails = {
            rail["interface"]: rail for rail in wanted.get("rails", []) if "address" in rail and rail["interface"]
        }
        self.mtu = wanted.get("mtu")
        self.manager = choose(run.host, wanted["manager"]) if self.rails else MANAGERS["networkd"]

    @property
    def _known(self) -> dict[str, LinkRecord]:
        return self.record.get("links", {})

    def _record_of(self, interface: str) -> LinkRecord:
        return self._known.get(interface) or activation.UNRECORDED

    def _former(self, interface: str) -> Rail:
        return live.verified_rails(self.run).get(interface) or Rail(interface=interface)

    def _is_taken_over(self, interface: str) -> bool:
        """Whether the site's own files now give a former rail the address that we gave it. Then only our file goes."""
        given = self._record_of(interface)["addresses"]
        return interface not in self.rails and site.gives(self.host, self._former(interface), given)

    def _state_for(self, interface: str) -> LinkState:
        """A link that is no rail, and the MTU where none is declared, go back to how they were before us."""
        record = self._record_of(interface)
        if interface in self.rails:
            return LinkState.wanted(self.manager, self.rails[interface], self.mtu or record["mtu"])
        if site.files_for(self.host, self._former(interface)):
            return LinkState(None, None, live.is_up(live.links(self.host)[interface]))
        return LinkState(None, record["mtu"], record["up"])

    def _differences(self, interface: str) -> list[str]:
        rail = self.rails[interface]
        return live.differences(self.host, rail, self.mtu) + activation.remains(
            self.host, rail, self._record_of(interface)
        )

    def _text(self, rail: Rail) -> str:
        return self.manager.texts(rail, self.mtu)[0]

    def _is_written(self, interface: str) -> bool:
        present = self.host.read(self.manager.files(interface)[0])
        return owners(self.host, interface) == [self.manager] and present == self._text(self.rails[interface])

    def _coming(self) -> list[str]:
        """The interfaces to set up, or to set up again."""
        return [name for name in self.rails if not self._is_written(name) or self._differences(name)]

    def _leaving(self) -> list[str]:
        """The interfaces that are no longer rails, and still have a file or an address of ours."""
        links = live.links(self.host)
        addressed = [
            name
            for name, ours in self._known.items()
            if set(ours["addresses"]) & set(live.addresses(links.get(name, {}))) and not self._is_taken_over(name)
        ]
        filed = [name for manager in MANAGERS.values() for name in manager.configured(self.host)]
        return sorted({*addressed, *filed} - set(self.rails))

    def plan(self) -> list[HostChange]:
        if trial.is_open(self.host):
            self.run.on_trial = True
            return [self.change("confirm the change that an earlier run made")]
        if trial.is_left_over(self.host):
            self.run.note(trial.UNCONFIRMED)
        coming, leaving = self._coming(), self._leaving()
        if not coming and not leaving:
            stale = (
                trial.is_left_over(self.host) or set(self._known) - set(self.rails) or (self.record and not self.rails)
            )
            return [self.change("forget")] if stale else []
        self._refuse(coming, leaving)
        touched = [self.rails.get(name) or self._former(name) for name in coming + leaving]
        busy = live.in_use(self.run, touched)
        changes = [self._describe(name) for name in coming + leaving]
        for change in changes:
            change.disruptive, change.needs = busy, RESTART if busy else NONE
        return changes

    def _refuse(self, coming: list[str], leaving: list[str]) -> None:
        for path in (path for name in coming for path in self.manager.files(name)):
            self.host.require_file(path)
        rails = [self.rails[name] for name in coming]
        reasons = site.management(self.host, coming + leaving) or site.objections(self.host, rails, self._known)
        if coming and not reasons:
            reasons = site.unmanageable(self.host, self.manager, coming, activation.may_reload(self.host, self.manager))
        reasons = reasons or self._losses(coming, [name for name in leaving if not self._is_taken_over(name)])
        if reasons:
            raise FleetError(f"The rails are left as they are: {' '.join(reasons)}")

    def _losses(self, coming: list[str], losing: list[str]) -> list[str]:
        """What the change would take away that nobody has asked it to."""
        if losing and not self.rails and self.run.resources("rails") and rollback.wanted(self.run):
            return [
                f"accel_rails gives this host no addresses, and {losing[0]} has one of ours. A map for a host replaces "
                "its group's whole, so it needs the subnets too. To remove the addresses, run once with accel_rails: "
                "false."
            ]
        return [
            f"{name} has a route to {self._foreign_routes(name)}, which is not ours and would be lost. Delete it, and "
            "add it again after the run."
            for name in coming
            if self._foreign_routes(name)
        ]

    def _foreign_routes(self, interface: str) -> str:
        return ", ".join(site.routes_on(self.host, interface, self._record_of(interface))[:3])

    def _describe(self, interface: str) -> HostChange:
        rail = self.rails.get(interface)
        path = next(iter(owners(self.host, interface)), self.manager).files(interface)[0]
        before, after = self.host.read(path) or "", self._text(rail) if rail else ""
        if self._is_taken_over(interface):
            text = "leave it to the site's own file"
        elif rail is None:
            routes = self._foreign_routes(interface)
            text = "remove its address" + (f", and with it your route to {routes}" if routes else "")
        elif self._is_written(interface):
            text = f"set up again, since {' and '.join(self._differences(interface))}"
        else:
            extras = [f"MTU {self.mtu}" if self.mtu else "", f"gateway {rail['gateway']}" if rail["gateway"] else ""]
            text = ", ".join(filter(None, [f"give {rail['address']}", *extras, f"through {self.manager.name}"]))
        diff = {"before_header": path, "after_header": path, "before": before, "after": after}
        return HostChange(
            self.component,
            "rail",
            live.name_of(rail) if rail else interface,
            text,
            diff=diff if before != after else None,
        )

    def _managers(self, coming: list[str], leaving: list[str]) -> dict[LinkManager, list[str]]:
        """The managers whose files change, each with the interfaces concerned."""
        found: dict[LinkManager, list[str]] = {}
        for name in coming + leaving:
            for manager in dict.fromkeys([*owners(self.host, name), *([self.manager] if name in coming else [])]):
                found.setdefault(manager, []).append(name)
        return found

    def apply(self) -> None:
        if self.run.on_trial:
            return
        coming, leaving = self._coming(), self._leaving()
        if not coming and not leaving:
            self._tidy()
            return
        managers, links = self._managers(coming, leaving), live.links(self.host)
        earlier = {name: next(iter(owners(self.host, name)), None) for name in coming + leaving}
        self._intend(coming, links)
        if not self.host.live:
            self._write(managers, coming)
            if not self.rails:
                self._tidy()
            return
        present = [name for name in coming + leaving if name in links and not self._is_taken_over(name)]
        before = {name: LinkState.observed(self.host, earlier[name], name, self._record_of(name)) for name in present}
        reloading = {manager: names for manager, names in managers.items() if activation.may_reload(self.host, manager)}
        after = {name: self._state_for(name) for name in present}
        staying = [rail for name, rail in self.rails.items() if name not in coming]
        forth = activation.commands(reloading, after, self._known, staying)
        held = [
            name
            for name in present
            if earlier[name] not in reloading
            and activation.is_held_by_networkd(self.host, name)
            and not {*before[name].addresses, *before[name].routes} <= {*after[name].addresses, *after[name].routes}
        ]
        way_out = self._way_out()
        trial.begin(
            self.host,
            [path for manager, names in managers.items() for name in names for path in manager.files(name)],
            undo=activation.commands(reloading, before, self._known, staying),
            # By then the managers have read the new files, and nothing else has yet to be spared.
            undo_at_boot=activation.commands(managers, before, self._known, staying),
            seconds=self.run.recipe.get("trial_seconds", _DEFAULT_TRIAL_SECONDS),
        )
        try:
            linked = self._switch_on([name for name in coming if name in links])
            self._refuse_taken(linked)
            self._write(managers, coming)
            if isinstance(self.manager, Netplan) and coming:
                self.host.must("have netplan read the rails' files", ["netplan", "get"])
        except FleetError as error:
            self._give_up(str(error))
        output = self.host.run(["sh", "-c", "\n".join(forth)], 600)
        wrong = self._await(linked)
        if self._way_out() != way_out:
            self._give_up(
                f"The rails' new settings changed the way to the controller or the default route, from {way_out} to "
                f"{self._way_out()}. See what else on the host acts when these links come up."
            )
        if wrong:
            self._give_up(
                f"The rails did not come up as declared: {'; '.join(wrong[:3])}. "
                f"{output.err.strip()[-300:] or f'See the journal for what {self.manager.name} did.'}"
            )
        if held:
            self.run.leave(_HELD)
        self.run.on_trial = True

    def _give_up(self, reason: str) -> NoReturn:
        trial.fail(self.host)
        raise FleetError(f"{reason} The change was undone at once, and the rails are as they were.")

    def _intend(self, coming: list[str], links: Mapping[str, live.Entry]) -> None:
        folders = missing_folders(self.host, self.manager.paths[0])
        known = self.remember({"links": {}, "folders": folders if coming else []})["links"]
        for name in coming:
            link, rail = links.get(name), self.rails[name]
            record = known.setdefault(
                name,
                {
                    "mtu": link["mtu"] if link else None,
                    "up": bool(link and live.is_up(link)),
                    "addresses": [],
                    "tables": [],
                },
            )
            record["addresses"] = sorted({*record["addresses"], rail["address"]})
            record["tables"] = sorted({*record["tables"], rail["table"]})
        self.run.state.save()

    def _write(self, managers: Mapping[LinkManager, list[str]], coming: list[str]) -> None:
        for manager, names in managers.items():
            for name in names:
                kept, *passing = manager.files(name)
                if manager is not self.manager or name not in coming:
                    # What netplan has made for networkd under that name may be the site's by now.
                    for path in (kept,) if site.files_for(self.host, self._former(name)) else (kept, *passing):
                        self.host.remove(path)
                    continue
                text, *for_now = manager.texts(self.rails[name], self.mtu)
                self.host.write(kept, encode(text), manager.mode)
                for path, rendered in zip(passing, for_now) if self.host.live else ():
                    self.host.write(path, encode(rendered), 0o644)

    def _way_out(self) -> str:
        """The default routes of the main table and the route to the controller, in words."""
        session = network.ssh_session(self.host)
        routes = [route for route in live.routes(self.host) if route["dst"] == "default" and route["table"] == 254]
        if session:
            routes.append({"dst": str(session[0]), **live.route_to(self.host, *map(str, session))})
        words = (
            " ".join(filter(None, [route["dst"], "by", route.get("dev", "nothing"), route.get("gateway")]))
            for route in routes
        )
        return f"'{', '.join(sorted(set(words)))}'"

    def _switch_on(self, interfaces: list[str]) -> list[str]:
        """Switch these links on, and return those that get a carrier. A dead one is for the proof to name."""
        self.host.run(["sh", "-c", "\n".join(map(activation.switch_on, interfaces))])
        dead = self._poll(lambda: self._without_carrier(interfaces))
        return [name for name in interfaces if name not in dead]

    def _without_carrier(self, interfaces: list[str]) -> list[str]:
        links = live.links(self.host)
        return [name for name in interfaces if name not in links or not live.has_carrier(links[name])]

    def _refuse_taken(self, interfaces: list[str]) -> None:
        """Ask each link for its new address. Whoever has that, in the inventory or not, would lose its connections."""
        links = live.links(self.host)
        new = [
            self.rails[name] for name in interfaces if self.rails[name]["address"] not in live.addresses(links[name])
        ]
        for rail in (rail for rail in new if rail["link_layer"] == "ethernet"):
            address = rail["address"].partition("/")[0]
            if card := wire.twin(links, wire.arp(str(rail["interface"]), [address]), address):
                raise FleetError(
                    f"The card {card} already has {address}, on {live.name_of(rail)}. Give this host another "
                    "accel_rail_host. If a host of yours is to give that address up, run that one first."
                )

    def _await(self, interfaces: list[str]) -> list[str]:
        """Wait until these rails are as wanted, and return what is still wrong. A new MTU may take a link down."""

        def wrong() -> list[str]:
            rails = (self.rails[name] for name in interfaces)
            return [
                f"{live.name_of(rail)}: {text}"
                for rail in rails
                for text in live.differences(self.host, rail, self.mtu)
            ]

        time.sleep(1)
        self._poll(lambda: wrong() + self._without_carrier(interfaces))
        return wrong()

    def _poll(self, blockers: Callable[[], list[str]]) -> list[str]:
        def afresh() -> list[str]:
            self.host.forget_answers()
            return blockers()

        return poll(afresh, lambda found: not found, _SETTLE_SECONDS, pause=0.5)

    def _tidy(self) -> None:
        """Drop the records of links that are no longer ours. That waits until no trial can bring their files back."""
        trial.clear(self.host)
        for name in set(self._known) - set(self.rails):
            del self._known[name]
        if self.rails:
            self.run.state.save()
            return
        for folder in self.record.get("folders", []):
            with contextlib.suppress(OSError):
                os.rmdir(self.host.path(folder))
        self.forget()

    def verify(self) -> list[Deviation]:
        """The site may have begun to configure a rail since, which would show at the next boot."""
        return [
            self.deviation(text.rstrip("."))
            for text in site.objections(self.host, list(self.rails.values()), self._known)
        ]

"""The versions of a model that an address has served under one name. Each has files of its own in the store."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from vivid_exp.core.errors import RunStopped
from vivid_exp.core.files import to_json, write_atomically
from vivid_exp.core.requests import Reply, Request
from vivid_exp.core.text import digest
from vivid_exp.models.backend import Address, Backend, PayForProbe
from vivid_exp.models.probes import MOST_PROBES, Evidence, Likeness, compare
from vivid_exp.models.store import Store

log = logging.getLogger(__name__)


class Version(BaseModel):
    route: str  # The names of its files end with this.
    headers: str  # This is the hash of the routing headers.
    url: str
    secrets: list[str]
    name: str | None = None
    evidence: Evidence
    inherits: bool  # The replies from before versions were recorded are taken to be this one's.
    last_seen: float = 0.0


@dataclass
class Identification:
    """What one command has found out about the model at an address."""

    version: str | None = None
    evidence: Evidence = field(default_factory=Evidence)  # If the server is down, this is what it showed before.
    is_confirmed: bool = True
    has_changed: bool = False
    has_new_secret: bool = False  # A secret that may choose the model is new, and the model matches no known version.
    is_misplaced: bool = False  # `same_as` names an address that serves a different model.
    wavered_at_the_end: bool = False  # The last probe, after the command's requests, was unlike the first ones.
    # This says why some stored replies cannot be confirmed to be from today's model.
    doubt: str = "no version was recorded or confirmed for them"


class ChangedMeanwhile(RunStopped):
    """The server says that its weights have changed since the command began."""


class Identifier:
    """Identifies the model at an address for all the runs and roles of a command, with at most four probes."""

    def __init__(self, store: Store, address: Address) -> None:
        self._store = store
        self._address = address
        self.found = Identification()
        self._evidence: Evidence | None = None
        self._probes_left = MOST_PROBES
        self._users: set[object] = set()
        self._turn = asyncio.Lock()
        if address.has_revision:
            _use_named_version(store, address)

    def add_user(self, user: object) -> None:
        """Notes a model that uses this address. The closing probe is sent once all of them have concluded."""
        self._users.add(user)

    async def identify(self, backend: Backend, pay: PayForProbe) -> None:
        async with self._turn:
            if self._evidence is None and not self._address.has_revision:
                await self._examine(backend, pay)

    def assume_unchanged(self) -> None:
        """A dry run sends nothing, so it takes the version that was seen last."""
        if not self._address.has_revision:
            self.found = _identify(self._store, self._address, _read_versions(self._store), Evidence(), save=False)

    async def _examine(self, backend: Backend, pay: PayForProbe) -> None:
        evidence = await backend.describe()
        if evidence is None:  # The server is down.
            evidence = Evidence()
        elif not evidence.weights:
            evidence.add_replies(await backend.probe(self._counted(pay), self._probes_left))
        known = _read_versions(self._store)
        if _needs_repeat(evidence, known):
            if reply := await self._repeat(backend, pay, evidence):
                evidence.add_repeat(reply)
            known = _read_versions(self._store)  # Another process may have recorded a version during the repeat.
        self._evidence = evidence
        self.found = _identify(self._store, self._address, known, evidence, save=True)

    async def _repeat(self, backend: Backend, pay: PayForProbe, evidence: Evidence) -> Reply | None:
        if not (evidence.samples and self._probes_left):
            return None
        return await backend.repeat_last_probe(self._counted(pay), evidence.has_probabilities)

    def _counted(self, pay: PayForProbe) -> PayForProbe:
        def count(request: Request, send: Callable[[], Awaitable[Reply]]) -> Awaitable[Reply]:
            self._probes_left -= 1
            return pay(request, send)

        return count

    async def conclude(self, user: object, backend: Backend, pay: PayForProbe) -> bool:
        """Checks that the new replies are the identified model's. Returns whether it was identified only now."""
        async with self._turn:
            self._users.discard(user)
            if self._evidence is None or not self._store.has_new_replies:
                return False
            if self._evidence.is_empty:  # The server was still starting, and has answered since.
                await self._examine(backend, pay)
                self._store.move_new_replies(self._store.route)
                return not self._evidence.is_empty
            later = await backend.describe()
            if later and self._evidence.is_contradicted_by(later):
                self._store.move_new_replies(digest([self._store.route, "mixed"])[:12])
                raise ChangedMeanwhile(
                    f"The weights of {backend.name} at {self._address.url} changed during this command, so none of its "
                    "new replies can be used. Give the command again while one checkpoint is served."
                )
            if self._users:
                return False
            reply = await self._repeat(backend, pay, self._evidence)
            if reply and self._evidence.is_unlike(reply):
                self.found.wavered_at_the_end = True
                was_confirmed = self._store.routes[self._store.route]
                if was_confirmed:
                    self._store.move_new_replies(_unconfirmed(self._store.route))
            return False


def _needs_repeat(evidence: Evidence, known: list[Version]) -> bool:
    """Without token probabilities, a changed text proves a new version only if each probe gave one text twice."""
    if not evidence.samples or evidence.has_probabilities or not known:
        return False
    return all(compare(version.evidence, evidence, at_one_address=False) is Likeness.CHANGED for version in known)


def _use_named_version(store: Store, address: Address) -> None:
    """The revision is part of the store's folder. A secret or another address may still mean another model."""
    route = digest([store.headers_route, address.secrets])[:12] if address.secrets else store.headers_route
    vouched_route = digest([route, address.url])[:12] if address.is_vouched_for else route
    store.use({route: True, vouched_route: True}, vouched_route)


def _unconfirmed(route: str) -> str:
    """Replies go to this route while it cannot be told whether the address still serves the version."""
    return digest([route, "unconfirmed"])[:12]


def _identify(store: Store, address: Address, known: list[Version], evidence: Evidence, save: bool) -> Identification:
    """Finds the version that the evidence fits, or starts a new one, and opens the store at that version."""
    likeness = {version.route: compare(version.evidence, evidence, version.url == address.url) for version in known}
    here = [version for version in known if version.url == address.url]
    elsewhere = [version for version in known if version.url != address.url]

    current = _best_fit(here, likeness, [version for version in here if address.secrets in version.secrets])
    # A twin is the same model at another address, whose replies serve here too.
    if address.is_vouched_for:
        twin = _best_fit(elsewhere, likeness, elsewhere)
    else:  # Without the user's word, equal words in a probe are too little to take another address's replies.
        twin = next((version for version in elsewhere if likeness[version.route] is Likeness.SAME), None)

    found = Identification(
        has_changed=not current and any(address.secrets in version.secrets for version in here),
        is_misplaced=address.is_vouched_for and bool(elsewhere) and not twin,
    )
    found.has_new_secret = bool(here) and not (current or found.has_changed)
    if not current:
        inherits = not (here or found.is_misplaced)
        route = digest([store.headers_route, address.url, address.secrets, evidence.name, len(here)])[:12]
        current = Version(
            route=route, headers=store.headers_route, url=address.url, secrets=[], evidence=evidence, inherits=inherits
        )
    # A version without earlier evidence has no confirmed replies yet, so today's evidence can define it.
    if current.route not in likeness or current.evidence.is_empty:
        likeness[current.route] = Likeness.UNKNOWN if evidence.is_empty else Likeness.SAME

    routes: dict[str, bool] = {}
    usable = [current, twin] if twin else [current]
    for version in usable:
        is_confirmed = likeness[version.route] > Likeness.UNKNOWN
        routes |= {version.route: is_confirmed, _unconfirmed(version.route): False}
        if version.inherits:
            routes[store.headers_route] = False
        if not is_confirmed:
            found.is_confirmed = False
            found.doubt = _why_unconfirmed(evidence)
    store.use(routes, current.route if routes[current.route] else _unconfirmed(current.route))

    _update_version(current, address, evidence, [version.name for version in here])
    found.version = twin.name if twin and twin.name else current.name
    found.evidence = current.evidence if evidence.is_empty else evidence
    if save:
        with suppress(OSError):  # A store that is read-only still serves.
            write_atomically(_folder(store) / f"{current.route}.json", to_json(current.model_dump()))
    return found


def _why_unconfirmed(evidence: Evidence) -> str:
    if evidence.is_empty:
        return "the server did not answer the probe"
    if evidence.is_blank:
        return "the probe's replies have no text"
    return "the server does not repeat itself"


def _best_fit(versions: list[Version], likeness: dict[str, Likeness], fallbacks: list[Version]) -> Version | None:
    """A version that the evidence confirms; or else the latest of `fallbacks`, unless that is shown to be another."""
    if confirmed := [version for version in versions if likeness[version.route] > Likeness.UNKNOWN]:
        return max(confirmed, key=lambda version: likeness[version.route])
    if fallbacks and likeness[fallbacks[0].route] is Likeness.UNKNOWN:
        return fallbacks[0]
    return None


def _update_version(version: Version, address: Address, evidence: Evidence, taken_names: list[str | None]) -> None:
    """The first evidence is kept, so that many small changes cannot pass for none. Only its noise is updated."""
    if version.evidence.is_empty and not evidence.is_empty:
        version.evidence = evidence
    version.evidence.noise = max(version.evidence.noise, evidence.noise)
    version.evidence.wavers |= evidence.wavers
    if not (version.name or evidence.is_empty):
        version.name = f"{evidence.name}.{len(taken_names) + 1}" if evidence.name in taken_names else evidence.name
    version.secrets = sorted({*version.secrets, address.secrets})
    version.last_seen = time.time()


def _folder(store: Store) -> Path:
    return store.folder / "versions"


def _read_versions(store: Store) -> list[Version]:
    """The versions under the store's routing headers, with the last one seen first."""
    versions = []
    for path in _folder(store).glob("*.json"):
        try:
            versions.append(Version.model_validate_json(path.read_bytes()))
        except (OSError, ValueError):
            log.warning("%s is damaged, so the replies of that version may be asked for again.", path)
    fitting = [version for version in versions if version.headers == store.headers_route]
    return sorted(fitting, key=lambda version: -version.last_seen)

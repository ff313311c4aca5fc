"""The versions of a model that an address has served under one name. Each has files of its own in the store."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from vivid_exp.core.files import to_json, write_atomically
from vivid_exp.core.text import digest
from vivid_exp.models.backend import Address
from vivid_exp.models.probes import Evidence, Likeness, compare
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

    @property
    def unconfirmed_route(self) -> str:
        """Replies go here while it cannot be told whether the address still serves this version."""
        return digest([self.route, "unconfirmed"])[:12]


@dataclass
class Identification:
    """What one command has found out about the model at an address."""

    version: str | None = None
    evidence: Evidence = field(default_factory=Evidence)  # If the server is down, this is what it showed before.
    has_changed: bool = False
    is_misplaced: bool = False  # `same_as` names an address whose model is another.
    doubt: str = "no version was recorded with them"  # This says why some replies are only remembered.


class Identifier:
    """Identifies the model at an address once, for all the runs and roles of a command that use it."""

    def __init__(self, store: Store, address: Address) -> None:
        self._store, self._address = store, address
        self._found: Identification | None = None
        self._turn = asyncio.Lock()

    async def identify(self, examine: Callable[[], Awaitable[Evidence]]) -> Identification:
        async with self._turn:
            self._found = self._found or _identify(self._store, self._address, await examine(), save=True)
        return self._found

    def assume_unchanged(self) -> Identification:
        """A dry run sends nothing, so it takes the version that was seen last."""
        return _identify(self._store, self._address, Evidence(), save=False)


def _identify(store: Store, address: Address, evidence: Evidence, save: bool) -> Identification:
    """Finds the version that the evidence fits, or starts a new one, and opens the store at that version."""
    known = _read_versions(store)
    likeness = {version.route: compare(version.evidence, evidence, version.url == address.url) for version in known}
    here = [version for version in known if version.url == address.url]
    elsewhere = [version for version in known if version.url != address.url]

    current = _best_fit(here, likeness, [version for version in here if address.secrets in version.secrets])
    if address.is_vouched_for:
        twin = _best_fit(elsewhere, likeness, elsewhere)
    else:  # Without the user's word, equal words in a probe are too little to take another address's replies.
        twin = next((version for version in elsewhere if likeness[version.route] is Likeness.SAME), None)

    found = Identification(
        has_changed=not current and any(address.secrets in version.secrets for version in here),
        is_misplaced=address.is_vouched_for and bool(elsewhere) and not twin,
    )
    if not current:
        inherits = not (here or found.is_misplaced)
        route = digest([store.headers_route, address.url, address.secrets, evidence.name, len(here)])[:12]
        current = Version(
            route=route, headers=store.headers_route, url=address.url, secrets=[], evidence=evidence, inherits=inherits
        )
    if current.route not in likeness or current.evidence.is_empty:  # It has no confirmed replies that could be wrong.
        likeness[current.route] = Likeness.UNKNOWN if evidence.is_empty else Likeness.SAME

    routes: dict[str, bool] = {}
    for version in filter(None, (current, twin)):
        is_confirmed = likeness[version.route] > Likeness.UNKNOWN
        routes |= {version.route: is_confirmed, version.unconfirmed_route: False}
        if version.inherits:
            routes[store.headers_route] = False
        if not is_confirmed:
            found.doubt = (
                "the server did not answer the probe" if evidence.is_empty else "the server does not repeat itself"
            )
    store.use(routes, current.route if routes[current.route] else current.unconfirmed_route)

    _learn(current, address, evidence, [version.name for version in here])
    found.version = (twin and twin.name) or current.name
    found.evidence = current.evidence if evidence.is_empty else evidence
    if save:
        with suppress(OSError):  # A store that is read-only still serves.
            write_atomically(_folder(store) / f"{current.route}.json", to_json(current.model_dump()))
    return found


def _best_fit(versions: list[Version], likeness: dict[str, Likeness], fallbacks: list[Version]) -> Version | None:
    """A version that the evidence confirms; or else the latest of `fallbacks`, unless that is shown to be another."""
    if confirmed := [version for version in versions if likeness[version.route] > Likeness.UNKNOWN]:
        return max(confirmed, key=lambda version: likeness[version.route])
    return fallbacks[0] if fallbacks and likeness[fallbacks[0].route] is Likeness.UNKNOWN else None


def _learn(version: Version, address: Address, evidence: Evidence, taken_names: list[str | None]) -> None:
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

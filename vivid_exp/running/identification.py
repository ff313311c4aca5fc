"""Finding out, before a run uses the store, whether its addresses serve the models that they served before."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager

from vivid_exp.config.settings import Settings
from vivid_exp.models.model import Model, Models

log = logging.getLogger(__name__)


async def identify(models: Models, settings: Settings) -> None:
    async with _closing(models.values()):
        await asyncio.gather(*(model.identify() for model in models.values()))
    for role, model in models.items():
        for notice in about_version(role, settings.of_role(role)[0], model):
            log.warning("%s", notice)


async def conclude(models: Collection[Model]) -> bool:
    """Whether the run must choose its stored replies again, now that a model is identified."""
    async with _closing(models):
        return any(await asyncio.gather(*(model.conclude() for model in models)))


@asynccontextmanager
async def _closing(models: Iterable[Model]) -> AsyncIterator[None]:
    """A model that is asked nothing more would keep its connection open."""
    try:
        yield
    finally:
        for model in models:
            if model.backend.mode == "live":
                await model.backend.close()


def about_version(role: str, key: str, model: Model) -> list[str]:
    if not (address := model.backend.address):
        return []
    found, who, notices = model.identification, f"The {role} {model.backend.name} at {address.url}", []
    remedy = f"To name a version, and ask anew, set {key}.revision=NAME."
    if found.has_changed:
        notices.append(f"{who} has changed since it was last asked, so it is asked anew. Its old replies are kept.")
    if found.has_new_secret:
        notices.append(
            f"{who} has a new secret, and is not shown to be the same model, so it is asked anew. If a header only "
            f"says who asks, list it in {key}.neutral_headers."
        )
    if found.is_misplaced:
        notices.append(f"{who} is not the one that {key}.same_as names, so that one's replies are not used.")
    if found.wavered_at_the_end:
        notices.append(
            f"{who} answered a probe differently after this command than before it. If its weights were changed "
            f"meanwhile, this command's runs mix two models. {remedy}"
        )
    elif model.remembered:
        vouched = f", or may not be the model that {key}.same_as names" if address.is_vouched_for else ""
        notices.append(
            f"{who} may have changed since {model.remembered:,} of its replies were stored{vouched}. That cannot be "
            f"told, because {found.doubt}, so they are used. {remedy}"
        )
    return notices

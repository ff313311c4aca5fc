"""Finding out, before a run uses the store, whether its addresses serve the models that they served before."""

import asyncio
import logging

from vivid_exp.config.settings import Settings
from vivid_exp.models.model import Model, Models

log = logging.getLogger(__name__)


async def identify(models: Models, settings: Settings) -> None:
    try:
        await asyncio.gather(*(model.identify() for model in models.values()))
    finally:
        for model in models.values():
            if model.backend.mode == "live":  # A model that is never asked would keep its connection open.
                await model.backend.close()
    for role, model in models.items():
        for notice in about_version(role, settings.of_role(role)[0], model):
            log.warning("%s", notice)


def about_version(role: str, key: str, model: Model) -> list[str]:
    if not (address := model.backend.address):
        return []
    found, who, notices = model.identification, f"The {role} {model.backend.name} at {address.url}", []
    if found.has_changed:
        notices.append(f"{who} has changed since it was last asked, so it is asked anew. Its old replies are kept.")
    if found.is_misplaced:
        notices.append(f"{who} is not the one that {key}.same_as names, so that one's replies are not used.")
    if model.remembered:
        notices.append(
            f"{who} may have changed since {len(model.remembered):,} of its replies were stored. That cannot be told, "
            f"because {found.doubt}, so they are used. To name a version, and ask anew, set {key}.revision=NAME."
        )
    return notices

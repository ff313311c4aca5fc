"""Which stored replies of a local model may have been asked for wrongly, on either engine. No weights are loaded.

A reply that names no `server` is from a release that had these faults.
"""

from vivid_exp.core.requests import Reply, Request
from vivid_exp.models.local.prompts import writes_bos
from vivid_exp.models.local.tokenizer_files import TokenizerFiles


def weighed_other_tokens(request: Request, reply: Reply, tokenizer: TokenizerFiles) -> bool:
    """A perplexity shares its key with a likelihood that has no context, but only it scores a leading start token."""
    if request.continuation is None or request.rolling == reply.rolling:
        return False
    start = tokenizer.bos or tokenizer.eos
    return bool(tokenizer.added_bos or (start and request.continuation.startswith(start)))


def got_needless_bos(template: str | None, bos: str | None, added_bos: str | None) -> bool:
    """A chat used to get the BOS token even where the tokenizer adds none."""
    return bool(bos and not added_bos and not writes_bos(template, bos))

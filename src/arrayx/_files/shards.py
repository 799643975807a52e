"""A model in several files, through the index that says which has each tensor, and the files of Hugging Face's hub."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any

from arrayx._base.errors import error

if TYPE_CHECKING:
    from collections.abc import Callable

HUB, INDEX = "hf://", ".index.json"
_MOST_BYTES = 100_000_000


def downloaded(address: str) -> str:
    """Return the path, in the hub's own cache, of `hf://owner/name/file` or `hf://owner/name@revision/file`."""
    parts = address.removeprefix(HUB).split("/", 2)
    if len(parts) < 3 or not all(parts):
        raise error(ValueError, f"{address!r} must be of the form 'hf://owner/name/file'")
    try:
        import huggingface_hub
    except ImportError:
        raise error(ImportError, "hf:// needs huggingface_hub: run `pip install 'arrayx[hub]'`") from None
    name, _, revision = parts[1].partition("@")
    return str(huggingface_hub.hf_hub_download(f"{parts[0]}/{name}", parts[2], revision=revision or None))


def places_in(path: str) -> dict[str, str]:
    """Return the file of each tensor, or raise `ValueError`. An index may only name files that are beside it."""
    if os.path.getsize(path) > _MOST_BYTES:
        raise ValueError(f"an index cannot have more than {_MOST_BYTES} bytes")
    with open(path, "rb") as file:
        try:
            index = json.load(file)
        except (ValueError, RecursionError) as cause:
            raise ValueError(f"it is not valid JSON ({cause})") from None
    places = index.get("weight_map") if type(index) is dict else None
    if type(places) is not dict:
        raise ValueError("it has no weight_map, so it is not the index of a model")
    for name, place in places.items():
        if type(place) is not str or os.path.basename(place) != place or place.lower().endswith(INDEX):
            raise ValueError(f"it puts {name!r:.100} in {place!r:.100}, which is not a file of tensors beside it")
    return places


def gathered(places: dict[str, str], load: Callable[[str], Any]) -> dict[str, Any]:
    """Return the tensors in the index's order, and then any further ones that its files have."""
    shards = {place: load(place) for place in dict.fromkeys(places.values())}
    for name, place in places.items():
        if type(shards[place]) is not dict or name not in shards[place]:
            raise ValueError(f"it puts {name!r:.100} in {place!r}, which does not have it")
    listed = {name: shards[place][name] for name, place in places.items()}
    return listed | {name: x for shard in shards.values() for name, x in shard.items() if name not in listed}

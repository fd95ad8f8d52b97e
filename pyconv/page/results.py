"""Shows and saves the arrays that the Lab and the Model view have computed."""

import io

import numpy as np

from pyconv.page.files import FileError, read_labels, write_arrays
from pyconv.page.pictures import MAPS_PER_PAGE, draw_image, draw_maps
from pyconv.page.workspace import Reply, Settings, Workspace

TOP_CLASSES = 5
LARGEST_LIST = 16


async def show_maps(workspace: Workspace, settings: Settings) -> Reply:
    """Draw one page of feature maps, for one batch `item` and, in 3-D, one `slice`."""
    array = _find_results(workspace, settings)[settings["name"]]
    if settings.get("channels_last") and array.ndim >= 3:
        array = np.moveaxis(array, -1, 1)
    while array.ndim < 3:
        array = array[None]
    if array.ndim > 5:
        array = array.reshape(*array.shape[:2], -1, *array.shape[-2:])
    counts = {
        "item": len(array),
        "slice": array.shape[2] if array.ndim == 5 else 1,
        "page": -(-array.shape[1] // MAPS_PER_PAGE),
    }
    start = {"item": 0, "slice": counts["slice"] // 2, "page": 0}
    chosen = {key: min(settings.get(key, start[key]), counts[key] - 1) for key in counts}
    maps = array[chosen["item"]]
    if array.ndim == 5:
        maps = maps[:, chosen["slice"]]
    return draw_maps(maps, chosen["page"] * MAPS_PER_PAGE) | {"counts": counts, "chosen": chosen}


async def show_output(workspace: Workspace, settings: Settings) -> Reply:
    """Show a model's output as what its shape suggests: classes, an image, or feature maps."""
    array = _find_results(workspace, settings)[settings["name"]]
    scores = array[0].squeeze() if array.ndim > 1 and array.size else array
    # Three axes are a signal or a detector's anchors, even when all but one have a size of 1.
    is_list = array.ndim <= 2 or (
        array.ndim > 3 and scores.size in (array.shape[1], array.shape[-1])
    )
    if array.dtype.kind == "f" and scores.ndim == 1 and scores.size > 1 and is_list:
        return _rank_classes(workspace, scores.astype(np.float64))
    if array.size <= LARGEST_LIST:
        return {"text": np.array2string(array, separator=", ")}
    if array.ndim == 4 and array.shape[1] in (1, 3):
        image = array[0].transpose(1, 2, 0)
    elif array.ndim == 4 and array.shape[3] in (1, 3):
        image = array[0]
    else:
        rows_first = array.ndim == 3 and array.shape[1] > array.shape[2]
        last = rows_first or (array.ndim == 4 and settings.get("channels_last", False))
        return await show_maps(workspace, {**settings, "channels_last": last})
    return {"image": draw_image(image[..., ::-1] if settings.get("bgr") else image)}


async def save(workspace: Workspace, settings: Settings) -> Reply:
    """Return a view's one result as .npy bytes, or its several as .npz bytes."""
    arrays = _find_results(workspace, settings)
    buffer = io.BytesIO()
    if len(arrays) == 1:
        np.save(buffer, next(iter(arrays.values())))
    else:
        write_arrays(buffer, arrays)
    return {"data": buffer.getvalue(), "suffix": "npy" if len(arrays) == 1 else "npz"}


def _find_results(workspace: Workspace, settings: Settings) -> dict[str, np.ndarray]:
    if settings["view"] not in workspace.results:
        raise ValueError("this result went when Python was restarted; run it again")
    return workspace.results[settings["view"]]


def _rank_classes(workspace: Workspace, scores: np.ndarray) -> Reply:
    reply: Reply = {"caption": "the model's own scores"}
    shares = scores
    if not 0 <= scores.min() <= scores.max() <= 1.001:
        reply["caption"] = "softmax of the model's scores"
        shares = np.exp(scores - scores.max())
        shares /= shares.sum()
    labels = None
    if file := workspace.find_file("labels"):
        try:
            labels = read_labels(file, len(scores))
        except FileError as error:  # the scores are still worth showing
            reply["problem"] = str(error)
    reply["classes"] = [
        {
            "index": index,
            "label": labels[index] if labels else f"Class {index}",
            "share": float(shares[index]),
            "score": float(scores[index]),
        }
        for index in np.argsort(-scores, kind="stable")[:TOP_CLASSES].tolist()
    ]
    return reply

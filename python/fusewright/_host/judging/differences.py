"""Says where and how a result differs, and applies the element-wise rules that other people wrote."""

from typing import Any

import torch

from .raw import Layout, layout_of, pieces


def widest(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor.is_complex() or tensor.element_size() >= 4 else tensor.float()


def outside(value: torch.Tensor, expected: torch.Tensor, rule: dict[str, float]) -> tuple[int, int]:
    """How many elements miss |value - expected| <= atol + rtol |expected|, and the first that does."""
    count, first, start = 0, -1, 0
    for ours, theirs in pieces(value, expected):
        missed = ~torch.isclose(widest(ours), widest(theirs), rule["rtol"], rule["atol"], equal_nan=True)
        if (more := int(missed.sum())) and not count:
            first = start + int(missed.byte().argmax())
        count, start = count + more, start + ours.numel()
    return count, first


def largest(value: torch.Tensor, expected: torch.Tensor) -> float:
    """Of integers, or of floats that differ in being finite."""
    if value.is_floating_point() or value.is_complex():
        return torch.inf
    return max(float((ours.long() - theirs.long()).abs().max()) for ours, theirs in pieces(value, expected))


def kernelbench_rule(dtype: torch.dtype) -> dict[str, float]:
    return dict.fromkeys(("rtol", "atol"), 1e-2 if dtype.is_floating_point and dtype.itemsize < 4 else 1e-4)


def show(layout: Layout | str | None) -> str:
    if isinstance(layout, dict):
        return f"{layout['dtype']} {layout['shape']} on {layout['device']}"
    return str(layout)[:200]


def structure_fault(
    theirs: dict[str, Any], ours: dict[str, Any], other_dtypes: set[str] | None
) -> str | None:
    """`other_dtypes` are given if the problem has a checker, which may accept those, and other sizes of 1."""
    if theirs.keys() != ours.keys():
        return (
            f"it returned {', '.join(list(theirs)[:8]) or 'nothing'}; the reference returns {', '.join(ours)}"
        )
    for path, leaf in ours.items():
        wanted, got = layout_of(leaf) if isinstance(leaf, torch.Tensor) else leaf, theirs[path]
        if other_dtypes and isinstance(got, dict) and isinstance(wanted, dict):
            floats = "float" in got["dtype"] and "float" in wanted["dtype"]
            wanted["dtype"] = got["dtype"] if floats and got["dtype"] in other_dtypes else wanted["dtype"]
            if [size for size in got["shape"] if size != 1] == [
                size for size in wanted["shape"] if size != 1
            ]:
                wanted["shape"] = got["shape"]
        if show(got) != show(wanted):
            return f"{path} is {show(got)}; the reference's is {show(wanted)}"
    return None


def element(value: torch.Tensor, expected: torch.Tensor, place: int) -> dict[str, Any]:
    index: list[int] = []
    for size in reversed(expected.shape):
        place, within = divmod(place, size)
        index.insert(0, within)
    got, wanted = (tensor[tuple(index)].item() for tensor in (value, expected))
    return {"index": index, "got": f"{got:.7g}", "expected": f"{wanted:.7g}"}


def pattern(value: torch.Tensor, expected: torch.Tensor, threshold: float) -> dict[str, Any]:
    """Which elements are off by more than `threshold` of the largest, and what they hold."""
    scale = max(float(widest(piece).abs().float().nan_to_num(0, 0, 0).max()) for (piece,) in pieces(expected))
    marks, poisoned, zeros = [], 0, 0
    for ours, theirs in pieces(value, expected):
        marks.append(~torch.isclose(widest(ours), widest(theirs), 0, threshold * scale, equal_nan=True))
        poison = ours.contiguous().view(torch.uint8).view(-1, ours.element_size()).eq(0xFF).all(1)
        poisoned += int((marks[-1] & poison).sum())
        zeros += int((marks[-1] & (widest(ours) == 0)).sum())
    off, ranges = torch.cat(marks).view(expected.shape), []
    for dim in range(off.dim()):
        others = [other for other in range(off.dim()) if other != dim]
        found = (off.any(others) if others else off).nonzero()
        ranges.append([int(found[0]), int(found[-1]) + 1] if len(found) else [0, 0])
    return {
        "off": sum(int(mark.sum()) for mark in marks),
        "poisoned": poisoned,
        "zeros": zeros,
        "ranges": ranges,
    }

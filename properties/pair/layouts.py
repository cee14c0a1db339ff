"""The same values, laid out in memory in the ways that real callers produce."""

from torch import Tensor

LAYOUTS = {
    "transposed": "is transposed in memory",
    "sliced": "is a slice of wider rows",
    "stepped": "takes every second entry of its memory",
    "permuted": "has its axes in another order in memory",
    "expanded": "is broadcast along its first axis",
}
# What lies between the entries. It is finite, so that a kernel which reads and masks it is not blamed.
_FILLER = 3


def relaid(tensor: Tensor, layout: str) -> Tensor:
    """`tensor` in one of `LAYOUTS`; as it is for "dense". Only "expanded" changes its values."""
    if layout == "dense" or not tensor.ndim or not tensor.numel():
        return tensor
    if layout == "expanded":
        return tensor[:1].clone().expand(tensor.shape)
    if layout == "transposed" and tensor.ndim > 1:
        return tensor.mT.contiguous().mT
    if layout == "permuted" and tensor.ndim > 2:
        return tensor.movedim(1, -1).contiguous().movedim(-1, 1)
    *rows, width = tensor.shape
    if layout == "sliced":
        return tensor.new_full((*rows, width + 3), _FILLER)[..., 1 : width + 1].copy_(tensor)
    return tensor.new_full((*rows, 2 * width), _FILLER)[..., ::2].copy_(tensor)

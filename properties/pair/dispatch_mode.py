"""The base of everything that watches torch's operations go by."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode


class TooMuchWork(BaseException):
    """Ends a watched run. It is not an Exception, so that the handlers of the watched code let it through."""


class Mode(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._onednn = torch._C._get_mkldnn_enabled()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operation would spend a second importing the compiler

    def adopt(self, tensor: Any, *, exact: bool = True) -> None:
        """Be told of an input, before the run."""

    @contextmanager
    def following(self) -> Iterator[None]:
        """Watch the code in the block, with each fused kernel replaced by its plain form."""
        with ExitStack() as stack:
            # Fused attention and LSTM have no float64 form that shows their terms.
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            stack.callback(torch._C._set_mkldnn_enabled, self._onednn)
            torch._C._set_mkldnn_enabled(False)
            # A compiled function that is first met under a mode would never be compiled again.
            if "torch._dynamo" in sys.modules:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            stack.enter_context(self)
            yield

    def natively(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Run the operation as it was asked for. Half precision is very slow without oneDNN."""
        torch._C._set_mkldnn_enabled(self._onednn)
        try:
            return op(*args, **kwargs)
        finally:
            torch._C._set_mkldnn_enabled(False)

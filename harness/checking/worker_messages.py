"""What travels between the checking process and an engine's worker. Tensors go by value, with their layout.

multiprocessing's own pickler would move a tensor into memory that both processes share.
"""

import io
import pickle
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from gateclock.support.tensors import Storages, is_tensor, split_array, tensor_memory
from gateclock.support.trees import is_strided_array


def packed(message: object) -> bytes:
    """`message` as bytes for `Connection.send_bytes`."""
    buffer = io.BytesIO()
    _Pickler(buffer).dump(message)
    return buffer.getvalue()


def receive(connection: Connection) -> Any:
    """The next message on `connection`."""
    return pickle.loads(connection.recv_bytes())


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._storages = Storages()
        self._memories: set[int] = set()

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._memories:
            return tensor_memory, (value.cpu().numpy(), str(value.device))
        if is_tensor(value):
            layout, memory, grad = self._storages.split(value)
            self._memories.add(id(memory))
            return layout.over, (memory, grad)
        if is_strided_array(value):
            array_layout, data = split_array(value)
            return array_layout.over, (data,)
        return super().reducer_override(value)

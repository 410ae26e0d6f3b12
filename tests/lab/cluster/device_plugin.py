"""A device plugin: the kubelet's gRPC protocol, v1beta1, over the sockets in a node's device-plugins folder.

The field numbers are those of `pkg/apis/deviceplugin/v1beta1/api.proto` in k8s.io/kubelet. Every field in use is a
string or a message, which have one encoding.
"""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import grpc

from ..image import FIRST_ID


@dataclass(frozen=True)
class Allocation:
    """What a container gets for its devices."""

    environment: dict = field(default_factory=dict)
    files: tuple = ()
    annotations: dict = field(default_factory=dict)
    cdi_devices: tuple = ()


def _field(number, value):
    data = value.encode() if isinstance(value, str) else value
    length, size = bytearray(), len(data)
    while size > 0x7F:
        length.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + data


def _message(*values):
    """A message whose fields, from 1 on, have these values."""
    return b"".join(_field(number, value) for number, value in enumerate(values, 1))


def _repeated(message):
    """The values of a message that has one field."""
    rest = iter(message)
    for _tag in rest:
        size = shift = 0
        while (byte := next(rest)) & 0x80:
            size |= (byte & 0x7F) << shift
            shift += 7
        yield bytes(next(rest) for _ in range(size | byte << shift))


def _encoded(given):
    return b"".join(
        [
            *(_field(1, _message(key, value)) for key, value in given.environment.items()),
            *(_field(3, _message(path, path, "rw")) for path in given.files),
            *(_field(4, _message(key, value)) for key, value in given.annotations.items()),
            *(_field(5, _message(name)) for name in given.cdi_devices),
        ]
    )


class DevicePlugin:
    """Offers the devices with these ids as one resource, until it is stopped. `allocate` takes a list of them."""

    def __init__(self, folder, resource, ids, allocate):
        self._ids, self._allocate = ids, allocate
        self._stopped = threading.Event()
        # A socket's path holds 108 bytes, and the lab's folder may lie deep.
        self._folder = os.open(folder, os.O_PATH)
        # NVIDIA's is nvidia-gpu.sock for nvidia.com/gpu.
        near, endpoint = f"/proc/self/fd/{self._folder}", f"{resource.replace('.com/', '/').replace('/', '-')}.sock"
        methods = {
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda _request, _call: b""),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(self._list_and_watch),
            "Allocate": grpc.unary_unary_rpc_method_handler(self._answer_allocate),
        }
        handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
        self._server = grpc.server(ThreadPoolExecutor(4), [handler])
        try:
            self._server.add_insecure_port(f"unix:{near}/{endpoint}")
            os.chown(f"{near}/{endpoint}", FIRST_ID, FIRST_ID)
            self._server.start()
            options = [("grpc.default_authority", "localhost"), ("grpc.use_local_subchannel_pool", 1)]
            with grpc.insecure_channel(f"unix:{near}/kubelet.sock", options) as kubelet:
                register = kubelet.unary_unary("/v1beta1.Registration/Register")
                register(_message("v1beta1", endpoint, resource), timeout=30)
        except BaseException:
            self.stop()
            raise

    def _list_and_watch(self, _request, _call):
        yield b"".join(_field(1, _message(device, "Healthy")) for device in self._ids)
        self._stopped.wait()

    def _answer_allocate(self, request, _call):
        containers = ([device.decode() for device in _repeated(each)] for each in _repeated(request))
        return b"".join(_field(1, _encoded(self._allocate(ids))) for ids in containers)

    def stop(self):
        self._stopped.set()
        self._server.stop(None).wait()
        os.close(self._folder)

"""Where a fit runs, and the JAX settings that hold only while it does."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from functools import cache
from typing import Any

import jax
import numpyro

from urban_bayes.errors import InputError
from urban_bayes.settings import DeviceName

# A fit is a few hundred steps of many small kernels, so compiling fast matters more than the last few
# per cent of each step.
CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",  # it makes two or three kernels of each long sum
}
if jax.__version_info__ < (0, 11):  # its default code generator and fused reductions are each twice as slow
    CPU_OPTIONS |= {"xla_cpu_use_fusion_emitters": False, "xla_cpu_experimental_ynn_fusion_type": ""}
# NumPyro keeps its handlers in one global stack, so fits on different threads take turns.
_ONE_FIT = threading.RLock()


def find_device(name: DeviceName) -> Any:
    """Return the named device. "auto" is a GPU when JAX has one."""
    try:
        return jax.devices("gpu" if name == "auto" else name)[0]
    except RuntimeError:
        if name == "auto":
            return jax.devices("cpu")[0]
        raise InputError(
            'JAX finds no GPU. Install the "cuda" extra on a machine with one, or use device "cpu".'
        ) from None


def describe(device: Any) -> str:
    """Name a device for the record."""
    return "cpu" if device.platform == "cpu" else f"{device.platform} ({device.device_kind})"


@contextmanager
def computing_on(device: Any) -> Iterator[None]:
    """Use a device in full float32: recent GPUs would otherwise round matrix products to TF32."""
    with (
        _ONE_FIT,
        jax.default_device(device),
        jax.default_matmul_precision("highest"),
        jax.enable_x64(False),
        numpyro.validation_enabled(False),
    ):
        yield


def _in_use() -> Any:
    return jax.config.values["jax_default_device"] or jax.devices()[0]


@cache
def _known_options() -> dict[str, Any]:
    """Return the options that this JAX knows. One that it has dropped would fail every compilation."""

    def known(options: dict[str, Any]) -> bool:
        try:
            jax.jit(lambda: 0, compiler_options=options).lower().compile()
        except (RuntimeError, ValueError):
            return False
        return True

    return (
        CPU_OPTIONS if known(CPU_OPTIONS) else {name: each for name, each in CPU_OPTIONS.items() if known({name: each})}
    )


class Compiled:
    """A jitted function, with the compiler options that suit the device in use."""

    def __init__(self, function: Callable[..., Any], static: Sequence[str] = ()) -> None:
        self.jitted = cache(
            lambda cpu: jax.jit(function, static_argnames=static, compiler_options=_known_options() if cpu else None)
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.jitted(_in_use().platform == "cpu")(*args, **kwargs)

    def ahead(self, pool: Executor, *args: Any, **kwargs: Any) -> Future[Callable[..., Any]]:
        """Compile on another thread. The tracing stays on this one, since NumPyro's handlers are global."""
        device = _in_use()
        lowered = self.jitted(device.platform == "cpu").lower(*args, **kwargs)

        def compile_there() -> Callable[..., Any]:
            with jax.default_device(device):
                return lowered.compile()

        return pool.submit(compile_there)


def compiled(*static: str) -> Callable[[Callable[..., Any]], Compiled]:
    """Like `jax.jit`, given the names of the static arguments."""
    return lambda function: Compiled(function, static)

"""A model's compiled programs: chunks of SVI steps, and batches of draws.

The data are arguments, so cities of one shape share them.
"""

from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.infer import ELBO, SVI
from numpyro.infer.svi import SVIState
from numpyro.infer.util import log_density

from urban_bayes.inference import draws
from urban_bayes.inference.device import Compiled
from urban_bayes.inference.guide import guided_run
from urban_bayes.inference.optimiser import clipped_adam, first_state
from urban_bayes.model.arrays import AnyArray
from urban_bayes.model.guide.block import Guide
from urban_bayes.model.guide.messages import Start
from urban_bayes.model.urban import Model

CHUNK = 50
KEPT_PROGRAMS = 16


class Frame(NamedTuple):
    """All the messages as flat vectors. The optimiser's position x stands for `origin + step * x`."""

    origin: AnyArray
    step: AnyArray

    @classmethod
    def of(cls, starts: dict[str, Start]) -> "Frame":
        """Flatten the starts on the host, in the order of `ravel_pytree`."""
        values, steps = (jax.tree.leaves({name: each[at] for name, each in starts.items()}) for at in (0, 1))
        steps = [np.broadcast_to(step, np.shape(value)) for value, step in zip(values, steps, strict=True)]
        return cls(*(np.concatenate([np.ravel(leaf) for leaf in each], dtype=np.float32) for each in (values, steps)))


class Inputs(NamedTuple):
    """What every compiled program takes."""

    model: Model
    frame: Frame


class OnePassElbo(ELBO):
    """The ELBO of a model that runs under its own guide and subtracts that guide's log density.

    NumPyro's `Trace_ELBO` would trace the program twice. It also adds the terms in the order of a set, which
    differs between processes, so that the same seed would give other digits and the disk cache would miss.
    """

    def loss(self, rng_key: Any, param_map: Any, model: Any, guide: Any, *args: Any, **kwargs: Any) -> Array:
        return -log_density(model, args, kwargs, param_map)[0]


class Program:
    """The programs for every model of one structure and shape."""

    def __init__(self, inputs: Inputs, starts: dict[str, Start]) -> None:
        self.shapes = {
            name: jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(np.shape(leaf), np.float32), each.value)
            for name, each in starts.items()
        }
        self.svi = SVI(self.guided_model, lambda *_: None, clipped_adam(CHUNK), OnePassElbo())
        jax.eval_shape(partial(self.svi.init, jax.random.key(0)), inputs, None)  # which also sets noise_size
        self.stepping: Any = None

    def first_state(self, position: np.ndarray, squares: np.ndarray, steps: int) -> Any:
        """Return NumPyro's optimiser state at a position, without compiling anything."""
        return np.zeros((), np.int32), (
            {"position": position},
            first_state({"position": position}, {"position": squares}, steps),
        )

    def messages(self, frame: Frame, position: Array) -> dict[str, Any]:
        """Return the messages at a position of the optimiser."""
        unravel = ravel_pytree(jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), self.shapes))[1]
        return unravel(frame.origin + frame.step * position)

    def guided_model(self, inputs: Inputs, noise: Array | None) -> None:
        """A NumPyro model whose log density is that of the model less the guide's, at the draw that the noise gives."""
        position = numpyro.param("position", jnp.zeros_like(inputs.frame.origin))
        guide = Guide(self.messages(inputs.frame, position), noise)
        guided_run(inputs.model, guide, predict=False)
        numpyro.factor("guide", -guide.log_density)
        self.noise_size = guide.used

    def _chunk(self, optimiser: Any, noise: Array, steps: Array, inputs: Inputs) -> tuple[Any, Array]:
        """Take up to `CHUNK` steps, and return the mean position.

        Each row of `noise` serves two steps, the second mirrored, which cancels most of its effect on the means.
        The loss is never used, so its logarithms are not computed.
        """

        def step(index: Array, carry: tuple[Any, Array]) -> tuple[Any, Array]:
            state = SVIState(carry[0], None, jax.random.key(0))
            state = self.svi.update(state, inputs, (1 - 2 * (index % 2)) * noise[index // 2])[0]
            return state.optim_state, carry[1] + self.svi.get_params(state)["position"] / steps

        return jax.lax.fori_loop(0, steps, step, (optimiser, jnp.zeros_like(inputs.frame.origin)))

    def _batch(self, totals: Any, noise: Array, count: Array, position: Array, units: Array, inputs: Inputs) -> Any:
        messages = self.messages(inputs.frame, position)

        def draw(noise: Array, index: Array) -> draws.Draw:
            with handlers.trace() as sites, handlers.seed(rng_seed=index):
                return draws.draw_of(guided_run(inputs.model, Guide(messages, noise), predict=True), sites, units)

        return draws.add_batch(draw, totals, noise, count)

    def compile(self, inputs: Inputs, optimiser: Any, units: Array) -> None:
        """Compile both programs, once. The longer compiles on another thread while the shorter is traced."""
        if self.stepping is not None:
            return
        self.draw_noise_size = self.noise_size + draws.predictive_noise_size(inputs.model)
        step_noise, draw_noise = (
            jax.ShapeDtypeStruct(shape, np.float32)
            for shape in ((CHUNK // 2, self.noise_size), (draws.BATCH, self.draw_noise_size))
        )
        with ThreadPoolExecutor(2) as pool:
            stepping = Compiled(self._chunk).ahead(pool, optimiser, step_noise, np.int32(0), inputs)
            totals = draws.no_totals(inputs.model)
            self.drawing = (
                Compiled(self._batch)
                .ahead(pool, totals, draw_noise, np.int32(0), inputs.frame.origin, units, inputs)
                .result()
            )
            self.stepping = stepping.result()


_PROGRAMS: OrderedDict[Any, Program] = OrderedDict()


def program_for(inputs: Inputs, starts: dict[str, Start], units: Array) -> Program:
    """Return the programs of an earlier model of this structure, shape and device, or else new ones."""
    leaves, structure = jax.tree.flatten((inputs, units))
    key = (structure, tuple((leaf.shape, leaf.dtype, leaf.device) for leaf in leaves))
    _PROGRAMS[key] = _PROGRAMS.pop(key) if key in _PROGRAMS else Program(inputs, starts)
    if len(_PROGRAMS) > KEPT_PROGRAMS:
        _PROGRAMS.popitem(last=False)
    return _PROGRAMS[key]

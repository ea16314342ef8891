"""A paper-size fit with one hand-written derivative, or the compiler's options, taken away. For benchmark.py."""

import sys
import time
from typing import Any

import jax

import urban_bayes as ub
from urban_bayes.inference import device
from urban_bayes.inference.svi import Approximation
from urban_bayes.model import basis, distributions
from urban_bayes.model.guide import linalg
from urban_bayes.model.urban import compose
from urban_bayes.posterior.fitting import fitting_on, prepare
from urban_bayes.settings import ModelSettings

WITHOUT = {
    "nothing": [],
    "options": [],
    "basis": [basis.to_areas, basis.to_weights],
    "reports": [distributions.bernoulli_rows, distributions.log_rising, distributions._beta_ratio],
    "cholesky": [linalg.inverse_root],
}
path, name = sys.argv[1:]
for kind in (jax.custom_jvp, jax.custom_vjp):

    def call(self: Any, *args: Any, custom: Any = kind.__call__) -> Any:
        return self.fun(*args) if any(self is each for each in WITHOUT[name]) else custom(self, *args)

    kind.__call__ = call
if name == "options":
    device.CPU_OPTIONS.clear()

problem = prepare(ub.load_city(path), ModelSettings())
with fitting_on(device.find_device("cpu")):
    model, began = compose(problem.counts, problem.basis, problem.settings), time.perf_counter()
    guide = Approximation(*model, seed=0)
    compiled = time.perf_counter()
    jax.block_until_ready([guide.step(at) for at in range(4)])
print(f"without {name:<16}{compiled - began:7.1f} s to compile, {(time.perf_counter() - compiled) * 5:5.1f} ms a step")

"""The hand-written densities and derivatives, against NumPyro's and JAX's own."""

import os
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from jax.test_util import check_grads
from numpyro import handlers
from numpyro.distributions import Normal
from numpyro.infer import Trace_ELBO

from urban_bayes.fitting import prepare
from urban_bayes.inference.densities import guide_draw, log_density, model_at
from urban_bayes.inference.guide import guide
from urban_bayes.inference.noise import STEPS, OneStream, noise_size, standard_normals
from urban_bayes.inference.packing import pack
from urban_bayes.inference.start import warm_start
from urban_bayes.model.fields import spectrum
from urban_bayes.model.reciprocals import inverse, inverse_root
from urban_bayes.model.terms import sizes_of
from urban_bayes.model.urban import urban
from urban_bayes.settings import ModelSettings

FIT = "import urban_bayes as ub; print(ub.run_svi(ub.simulate_city(0, areas=40)[0]).ratings()['mean'].tolist())"


def test_the_elbo_is_numpyros(halves):
    settings = ModelSettings()
    data = prepare(halves[0], settings).inputs
    start = warm_start(data, settings)

    @jax.jit
    def both(messages, noise, patches, data):
        values, log_guide = guide_draw(messages, noise, patches, data, settings)
        plain = handlers.substitute(partial(guide, messages.unpack(), patches), values)
        stock = Trace_ELBO().loss(jax.random.key(0), {}, urban, plain, data, settings)
        return log_guide - log_density(model_at(values, data, settings)[1]), stock

    noise = standard_normals(0, STEPS, 0, (1, noise_size(sizes_of(data, settings))))[0]
    ours, stock = map(float, both(pack(start.messages), noise, start.patches, data))
    assert ours == pytest.approx(stock, abs=0.1)


def test_sites_take_their_own_slices_of_the_noise():
    def two_sites():
        return [numpyro.sample(name, Normal(1.0, 2.0).expand((2,))) for name in "ab"]

    np.testing.assert_array_equal(OneStream(two_sites, jnp.arange(4.0))(), [[1, 3], [5, 7]])


@pytest.mark.parametrize(
    "function", [inverse, inverse_root, lambda reach: spectrum(np.linspace(0.01, 1, 9), reach, 30)]
)
def test_derivatives_match_finite_differences(function):
    with jax.enable_x64():
        check_grads(function, (jnp.array([0.3, 2.0, 25.0]),), order=1)


def test_packing_keeps_shapes_under_leading_axes():
    packed = pack({"b": np.arange(6.0).reshape(2, 3), "a": np.array(7.0), "none": np.zeros((0, 2))})
    found = packed.holding(np.stack([packed.vector, -packed.vector])).unpack()
    assert (found["a"].tolist(), found["b"][1, 1].tolist(), found["none"].shape) == ([7, -7], [-3, -4, -5], (2, 0, 2))


@pytest.mark.slow
def test_another_process_gets_the_same_fit_from_the_same_compiled_step(tmp_path):
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    first, second = (
        subprocess.check_output([sys.executable, "-c", FIT], env=os.environ | cache | {"PYTHONHASHSEED": order})
        for order in "12"
    )
    assert first == second
    assert len(list(tmp_path.glob("jit_run_chunk*cache"))) == 1

import numpy as np
import pytest

from netbrew.graph import Parameter, TensorType
from netbrew.graph.distributions import Bilinear, Fixed, Normal, Uniform, UnitSum
from netbrew.graph.initializers import initial_value, initial_weights
from tests.support.golden import dense, graph_of


def draw(initializer, shape=(200, 200)):
    values = initial_value(Parameter(TensorType(shape), "p", initializer), 0)
    assert (values.shape, values.dtype) == (shape, np.float32)
    return values


def test_random_values_have_the_stated_distribution():
    uniform, normal = draw(Uniform(-1, 3)), draw(Normal(1, 2))

    assert (uniform.min(), uniform.mean(), uniform.max()) == pytest.approx((-1, 1, 3), abs=0.03)
    assert (normal.mean(), normal.std()) == pytest.approx((1, 2), abs=0.03)
    assert np.mean(draw(Normal(0, 1, density=0.25)) != 0) == pytest.approx(0.25, abs=0.01)
    np.testing.assert_allclose(draw(UnitSum(), (3, 4, 5)).sum((1, 2)), 1, rtol=1e-6)


def test_fixed_values():
    ramp = [0.25, 0.75, 0.75, 0.25]

    assert draw(Fixed((2,)), ()) == 2
    assert draw(Fixed((1, 2)), (2, 1)).tolist() == [[1], [2]]
    np.testing.assert_array_equal(draw(Bilinear(), (2, 1, 4, 4))[1, 0], np.outer(ramp, ramp))


def test_a_parameter_depends_on_the_seed_and_its_name_alone():
    a, b = (dense('num_output: 2 weight_filler { type: "xavier" }', "x", top) for top in "ab")
    both, alone = graph_of(a, b, x=(1, 3)), graph_of(b, x=(1, 3))

    np.testing.assert_array_equal(initial_weights(both, 1)["b/0"], initial_weights(alone, 1)["b/0"])
    assert (initial_weights(both, 1)["b/0"] != initial_weights(both, 1)["a/0"]).all()
    assert (initial_weights(both, 1)["b/0"] != initial_weights(both, -1)["b/0"]).all()

"""Winograd's method runs where it keeps each result within its own terms, and only there."""

import numpy as np
import pytest

from support.engine import fenced_copy, fenced_memory, normal
from support.models import node_model, open_session, run_all
from support.numerics import oracle
from support.numerics.checks import difference_from_estimate

# The image, the weights and the attributes, for each way in which the kernels divide their work.
FORMS = {
    "tiles of 4": ((1, 32, 30, 41), (40, 32, 3, 3), {"pads": [1, 1, 1, 1]}),
    "tiles of 2": ((1, 72, 5, 7), (64, 72, 3, 3), {"pads": [1, 1, 1, 1]}),
    "shared tiles": ((1, 48, 15, 14), (130, 48, 3, 3), {"pads": [1, 2, 1, 0]}),
    "a line": ((1, 32, 403), (35, 32, 7), {"pads": [6, 0]}),
    "a dilated line": ((2, 48, 211), (16, 48, 3), {"pads": [3, 3], "dilations": [3]}),
    "lines of an image": ((1, 16, 15, 23), (20, 16, 5, 5), {"pads": [2, 2, 2, 2]}),
}


@pytest.fixture(params=FORMS)
def form(request):
    image, weight, attributes = FORMS[request.param]
    ones = [1] * (len(image) - 2)
    return normal(*image), normal(*weight, scale=0.05), {"strides": ones, "dilations": ones, "group": 1} | attributes


def convolved(x, weight, attributes, winograd=True, threads=2):
    model, _ = node_model("Conv", (x, weight), constant=[1], **attributes)
    config = {"pyort.winograd": str(int(winograd)), "session.intra_op.allow_spinning": "0"}
    with fenced_memory():
        session = open_session(model, threads=threads, config=config)
        return run_all(session, {"x0": fenced_copy(x)})[0]


@pytest.mark.parametrize("filters", [150, 45])
def test_many_weights_are_transformed_a_part_at_a_time(filters):
    """With the more filters, threads share each block of tiles."""
    x, weight = normal(1, 20_000 // filters, 37, 42), normal(filters, 20_000 // filters, 3, 3, scale=0.05)
    y, direct = (convolved(x, weight, {"pads": [1, 1, 1, 1]}, winograd) for winograd in (True, False))
    assert 0 < np.abs(y - direct).max() < 1e-4 * np.abs(direct).max()


def test_more_threads_than_panels_share_the_tiles_too():
    x, weight = normal(1, 72, 22, 26), normal(130, 72, 3, 3, scale=0.05)
    x[0, 3, 9, 20] = 1e9  # Its tiles are computed directly.
    np.testing.assert_array_equal(*(convolved(x, weight, {}, threads=threads) for threads in (1, 30)))


def checked(x, weight, attributes):
    y = convolved(x, weight, attributes)
    with np.errstate(all="ignore"):
        assert not difference_from_estimate(y, oracle.conv(x, weight, **attributes))
    return y


def share_by_winograd(x, weight, attributes):
    """About: the two methods round a few results alike."""
    return np.mean(checked(x, weight, attributes) != convolved(x, weight, attributes, winograd=False))


def later_half(x):
    return np.arange(x.shape[-1]) > x.shape[-1] // 2


def test_activations_of_a_trained_network_take_the_shortcut(form):
    x, weight, attributes = form
    scales = np.float32(10.0 ** np.linspace(-3, 3, x.shape[1])).reshape(-1, *[1] * (x.ndim - 2))
    assert share_by_winograd(x.clip(0), weight, attributes) > 0.6
    assert share_by_winograd(x * scales, weight / scales, attributes) > 0.6


def test_holes_are_zero(form):
    x, weight, attributes = form
    x[..., later_half(x)] = 0
    assert not checked(x, weight, attributes)[..., -1].any()


@pytest.mark.parametrize("loudness", [30, 1e3, 1e9])
def test_a_loud_half_leaves_the_quiet_half_alone(form, loudness):
    x, weight, attributes = form
    x[..., later_half(x)] *= loudness
    assert share_by_winograd(x, weight, attributes) > 0.2


@pytest.mark.parametrize("outlier", [1e4, 1e9, 1e30, np.inf, np.nan])
def test_an_outlier_stays_in_its_window(form, outlier):
    x, weight, attributes = form
    x[0, 3, *(size // 2 for size in x.shape[2:])] = outlier
    checked(x, weight, attributes)


def test_an_impulse_gives_the_weights(form):
    x, weight, attributes = form
    x[:] = 0
    x[0, 3, *(size // 2 for size in x.shape[2:])] = 1
    assert set(checked(x, weight, attributes).flat) == {0, *weight[:, 3].flat}


def test_a_filter_that_ignores_loud_channels_sees_the_holes_in_the_others(form):
    x, weight, attributes = form
    x[..., later_half(x)], weight[5, :3] = 0, 0
    x[:, :3] = 1e3
    assert not checked(x, weight, attributes)[:, 5, ..., -1].any()


@pytest.mark.parametrize("channels", [128, 512])
def test_long_sums_of_mostly_one_sign_under_uneven_light(channels):
    x = np.exp(normal(1, 1, 40, 40)) * np.ones((channels, 1, 1), np.float32)
    attributes = {"pads": [1] * 4, "strides": [1, 1], "dilations": [1, 1], "group": 1}
    assert share_by_winograd(x, normal(32, channels, 3, 3) + 1, attributes) > 0.6


def test_signals_too_faint_to_square_keep_their_holes(form):
    x, weight, attributes = form
    checked(x * np.float32(1e-25) * ~later_half(x), weight, attributes)


HAND_MADE = {
    "ones": np.ones_like,
    "whole numbers": lambda weight: (weight * 100).round(),
    "sixteenths": lambda weight: (weight * 100).round() / 16,
    "one sign": np.abs,
    "mostly zeros": lambda weight: weight * (np.abs(weight) > 0.05),
    "a masked tap": lambda weight: weight * (np.arange(weight[0, 0].size) > 0).reshape(weight.shape[2:]),
    "not finite": lambda weight: np.where(weight == weight.max(), np.inf, weight),
}


@pytest.mark.parametrize("kind", HAND_MADE)
def test_hand_made_filters_are_convolved_directly(form, kind):
    x, weight, attributes = form
    x, weight = (x * 4).round(), HAND_MADE[kind](weight)
    np.testing.assert_array_equal(checked(x, weight, attributes), convolved(x, weight, attributes, winograd=False))

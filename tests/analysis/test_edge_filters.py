from typing import NamedTuple

import numpy as np

from hnet_viewer.analysis import edge_filters


class SpectrumStatistics(NamedTuple):
    resultants: np.ndarray
    """The power-weighted mean of exp(2i·orientation). Its magnitude is 1 for a grating."""
    peak_frequencies: np.ndarray
    half_power_areas: np.ndarray
    """The smallest fraction of the frequency plane that holds half of the power."""


def measure_spectra(bases):
    power = (abs(np.fft.fft2(bases, (48, 48))) ** 2).reshape(len(bases), -1)
    power /= power.sum(axis=1, keepdims=True)
    y, x = np.reshape(np.meshgrid(*2 * [np.fft.fftfreq(48)], indexing="ij"), (2, -1))
    return SpectrumStatistics(
        power @ np.exp(2j * np.arctan2(y, x)),
        np.hypot(x, y)[power.argmax(axis=1)],
        (np.sort(power)[:, ::-1].cumsum(axis=1) < 0.5).mean(axis=1),
    )


def test_ica_turns_noise_into_oriented_band_pass_bases(monkeypatch):
    monkeypatch.setattr(edge_filters, "MAX_ITERATIONS", 25)
    bases = list(edge_filters.iter_ica_bases(edge_filters.sample_photograph_patches()[:6000]))
    noise, first, last = (measure_spectra(bases[index]) for index in (0, 1, -1))
    assert np.median(abs(noise.resultants)) < 0.15
    assert np.median(abs(first.resultants)) < 0.35
    assert np.median(abs(last.resultants)) > 0.55
    assert np.histogram(np.angle(last.resultants), 4, (-np.pi, np.pi))[0].min() >= 3
    # Band-pass: narrow spectra that peak above one cycle per patch, unlike the photographs'.
    assert np.median(last.half_power_areas) < np.median(noise.half_power_areas) / 4
    assert np.mean(first.peak_frequencies > 1 / 12) < 0.4
    assert np.mean(last.peak_frequencies > 1 / 12) > 0.5

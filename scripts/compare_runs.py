"""Do two output folders hold the same spectrum, within their error bars?"""

import argparse
import json
from pathlib import Path

import numpy as np

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folders", type=Path, nargs=2)
folders = parser.parse_args().folders

summaries = [json.loads((folder / "summary.json").read_text()) for folder in folders]
for key, error in (("static", "static_error"), ("relaxation_time_ps", "relaxation_time_error_ps")):
    print(key, *(f"{summary[key]:.4f} ± {summary[error]:.4f}" for summary in summaries), sep="   ")

first, second = (np.genfromtxt(folder / "spectrum.csv", delimiter=",", names=True) for folder in folders)
low, high = max(s["lowest_converged_THz"] for s in summaries), min(s["limit_THz"] for s in summaries)
for start, stop in ((low, 10), (10, 0.8 * high)):
    points = first[(first["frequency_THz"] >= start) & (first["frequency_THz"] < stop)]
    for part in ("eps_real", "eps_imag"):
        other, other_error = (
            np.interp(points["frequency_THz"], second["frequency_THz"], second[name])
            for name in (part, f"{part}_error")
        )
        scores = (points[part] - other) / np.hypot(points[f"{part}_error"], other_error)
        print(
            f"{part}, {start:g} to {stop:g} THz: {np.mean(np.abs(scores) < 2):.0%} of {len(scores)} points within "
            f"two standard errors; RMS difference {np.sqrt(np.mean(scores**2)):.2f} of one"
        )

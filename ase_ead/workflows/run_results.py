"""The files that a run leaves for its user."""

from dataclasses import dataclass
from typing import Any

from ase_ead.dielectric import Spectrum
from ase_ead.engines import results
from ase_ead.engines.folder import FORCE_FIELD, SPECTRUM
from ase_ead.report import Source
from ase_ead.workflows.run_md import FRICTION_PER_PS
from ase_ead.workflows.run_production import Production
from ase_ead.workflows.run_settings import RunSettings


@dataclass(frozen=True)
class RunResult(results.Results):
    """`force_field` is the spectrum of the force field's own charges; `summary` is summary.json."""

    force_field: Spectrum


def untrained_warning(settings: RunSettings) -> str:
    return (
        f"The model was not trained on {' or '.join(settings.untrained)}, so its dipoles may be several "
        "times less accurate than tested, and the error bars do not include that. `ase-ead label` and "
        "`ase-ead evaluate` measure it."
    )


def write_results(production: Production, *, finished: bool) -> RunResult:
    folder, settings = production.folder, production.settings
    records = {"EAD model": production.model, "Force field's charges": production.charges}
    sources = {name: Source(record.spectrum(), record.history.rows) for name, record in records.items()}
    spectrum, of_charges = (source.spectrum for source in sources.values())
    of_charges.write_csv(folder / FORCE_FIELD / SPECTRUM)

    warnings = [untrained_warning(settings)] if settings.untrained else []
    if not finished:
        warnings.append(production.failure or "The run was interrupted. The same command resumes it.")
    summary = _summary(production, spectrum, of_charges) | {"finished": finished}
    names = " + ".join(f"{ratio} {name}".strip() for name, ratio in settings.ratios())
    title = f"{names} at {settings.temperature_K:g} K"
    written = results.write_results(
        folder, title, sources, summary=summary, assumed=_assumed(summary), warnings=warnings
    )
    return RunResult(folder, spectrum, written.summary, of_charges)


def _summary(production: Production, spectrum: Spectrum, of_charges: Spectrum) -> dict[str, Any]:
    settings, liquid, model = production.settings, production.liquid, production.settings.model
    return {
        **spectrum.summary(),
        "eps_inf_source": "given" if settings.eps_inf else liquid.eps_inf_source,
        "force_field": {"name": liquid.force_field, **of_charges.summary()},
        "components": [
            {"name": s.name, "smiles": s.smiles, "molecules": n, "trained": s.name not in settings.untrained}
            for s, n in liquid.components
        ],
        "atoms": len(liquid.atoms),
        "density_g_cm3": liquid.density_g_cm3,
        "density_source": liquid.density_source,
        "model": {
            "digest": model.digest,
            "level": model.level,
            "test_errors": {
                s.name: model.test_errors[s.name] for s, _ in liquid.components if s.name in model.test_errors
            },
        },
        "frames": production.frames,
        "frame_interval_fs": settings.frame_interval_fs,
        "coarse_interval_fs": settings.coarse_stride * settings.timestep_fs,
        "timestep_fs": settings.timestep_fs,
        "equilibration_ps": settings.equilibration_ps,
        "seed": settings.seed,
        "wall_time_s": round(production.wall_time_s, 1),
    }


def _assumed(summary: dict[str, Any]) -> dict[str, str]:
    s, model = summary, summary["model"]
    molecules = ", ".join(f"{c['molecules']} {c['name']} ({c['smiles']})" for c in s["components"])
    errors = "".join(
        f"; test error for {name} {error:.3f} e·Å" for name, error in model["test_errors"].items()
    )
    fine_ps = s["frames"] * s["frame_interval_fs"] / 1000
    sampling = f"every {s['frame_interval_fs']:g} fs for {fine_ps:g} ps"
    if s["duration_ps"] > fine_ps * (1 + 1e-9):
        sampling += f", and every {s['coarse_interval_fs']:g} fs for all {s['duration_ps']:g} ps"
    return {
        "Liquid": f"{molecules}; {s['atoms']} atoms in a cube of {s['volume'] ** (1 / 3):.2f} Å",
        "Density": f"{s['density_g_cm3']:.4f} g/cm³, {s['density_source']}",
        "ε∞": (
            f"{s['eps_inf']:.3f}, {s['eps_inf_source']}. It is in both columns; a force field's own ε "
            f"is usually quoted with ε∞ = 1, which is {s['eps_inf'] - 1:.2f} lower"
        ),
        "Force field": s["force_field"]["name"],
        "Dipole model": f"{model['digest'][:16]}, trained on {model['level']}{errors}",
        "Dynamics": (
            f"classical Langevin NVT in OpenMM, flexible molecules, steps of {s['timestep_fs']:.3g} fs, "
            f"friction {FRICTION_PER_PS:g} ps⁻¹, after {s['equilibration_ps']:g} ps of equilibration; "
            f"seed {s['seed']}"
        ),
        "Sampling": sampling,
        "Analysis": "isotropic liquid, conducting boundaries, ⟨M⟩ = 0; no further quantum correction",
        "Wall time": f"{s['wall_time_s'] / 60:.1f} min",
    }

"""`ase-ead bonds` and `ase-ead train-bonds`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from ase_ead.cli.options import Cell, Device, Elements, Every, Jobs, LastStep, OverwriteModel, Top
from ase_ead.cli.progress import progress_bar
from ase_ead.errors import EADError


def bonds(
    molecules: Annotated[
        list[str], Argument(help="SMILES; xyz, mol, sdf, pdb or smi files; or the files of one trajectory.")
    ],
    out: Annotated[Path | None, Option(help="A CSV file to write.")] = None,
    draw: Annotated[Path | None, Option(help="A picture to write: .svg, .png or .pdf.")] = None,
    compare: Annotated[bool, Option("--compare", help="Set two isomers side by side, bond by bond.")] = False,
    each: Annotated[bool, Option("--each", help="Take frames as molecules, not as a trajectory.")] = False,
    top: Top = None,
    elements: Elements = None,
    cell: Cell = None,
    first_step: Annotated[int, Option(help="Leave out a trajectory's earlier steps.")] = 0,
    last_step: LastStep = None,
    every: Every = 1,
    model: Annotated[
        Path | None, Option(help="A file from `ase-ead train-bonds`.", show_default="bundled")
    ] = None,
    device: Device = "auto",
) -> None:
    """Each bond's share of the atomisation energy, from the weakest bond up."""
    if draw and draw.suffix.lower() not in (".svg", ".png", ".pdf"):
        raise EADError(f"{draw} is no picture that can be drawn: end its name in .svg, .png or .pdf.")
    if out and out.suffix.lower() != ".csv":  # so it cannot be an input either
        raise EADError(f"{out} is to be a table: end its name in .csv.")

    from ase_ead.bonds import BondEvaluator
    from ase_ead.cli import bond_output
    from ase_ead.engines.timeline import Timing
    from ase_ead.engines.trajectory import Trajectory
    from ase_ead.workflows.bond_inputs import entries, is_trajectory
    from ase_ead.workflows.bonds import evaluate_entries

    evaluator = BondEvaluator(model, device)
    for path in filter(None, (out, draw)):
        path.parent.mkdir(parents=True, exist_ok=True)
    asked = any([top, elements, cell, first_step, last_step is not None, every != 1])
    if asked and (each or compare):
        raise EADError("--each and --compare take molecules: leave out the options for trajectories.")
    if asked or (not (each or compare) and all(map(is_trajectory, molecules))):
        timing = Timing(first_step=first_step, last_step=last_step, every=every)
        try:
            bond_output.show_trajectory(
                evaluator, Trajectory(molecules, timing, top=top, elements=elements, cell=cell), out, draw
            )
        except EADError as error:
            raise error if asked else EADError(f"{error} For separate molecules, give --each.") from None
    else:
        results = evaluate_entries(evaluator, (entry for given in molecules for entry in entries(given)))
        (bond_output.show_comparison if compare else bond_output.show_molecules)(results, out, draw)


def train_bonds(
    out: Annotated[Path, Option(help="The model file to write.")],
    data: Annotated[Path, Option(help="A folder that keeps the training set.")] = Path("qm9"),
    epochs: Annotated[int, Option(help="Passes over the training set.")] = 32,
    batch_atoms: Annotated[int, Option(help="Atoms in each step.")] = 1536,
    seed: int = 0,
    test: Annotated[bool, Option(help="Finish with the error on the test split.")] = True,
    jobs: Jobs = None,
    device: Device = "auto",
    overwrite: OverwriteModel = False,
) -> None:
    """Train the bond model on QM9 and on displaced geometries. Repeat the command to resume it."""
    from ase_ead.training.bond_lesson import BondSettings
    from ase_ead.workflows import train_bonds as workflow

    settings = BondSettings(epochs=epochs, batch_atoms=batch_atoms, seed=seed)
    with progress_bar("Bond model") as update:
        errors = workflow.train_bonds(
            out, data, settings, jobs=jobs, device=device, overwrite=overwrite, progress=update
        )
    if test:
        errors["test"] = workflow.error_on_test(out, device)
    for name, (error, count, refused) in errors.items():
        echo(f"{name.capitalize()}: {error:.3f} kcal/mol on {count} structures; {refused} more were refused")
    echo(f"Wrote {out}")

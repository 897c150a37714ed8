"""`ase-ead train` and `ase-ead evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ase_ead.cli.progress import progress_bar

if TYPE_CHECKING:
    from ase_ead.training.evaluation import Score

Labels = Annotated[list[Path], typer.Argument(help="Label files, or folders of them.")]
DipoleKey = Annotated[str | None, typer.Option(help="The field that holds each frame's dipole.")]
EADKey = Annotated[str | None, typer.Option(help="The column that holds the EADs.")]
Unit = Annotated[str, typer.Option(help="The unit of other programs' labels: eA, ebohr or debye.")]
Device = Annotated[str, typer.Option(help="A torch device, such as cpu or cuda.")]


def train(
    labels: Labels,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    test: Annotated[
        list[Path] | None, typer.Option(help="Labels for the final test; by default every tenth frame.")
    ] = None,
    epochs: Annotated[int, typer.Option(help="Passes over the training frames.")] = 200,
    cell_weight: Annotated[float, typer.Option(help="The loss's weight a, of the cell dipole.")] = 1.0,
    atomic_weight: Annotated[float, typer.Option(help="The loss's weight b, of the EADs.")] = 1.0,
    molecular_weight: Annotated[
        float, typer.Option(help="The loss's weight of the molecular dipoles.")
    ] = 2.0,
    seed: int = 0,
    dipole_key: DipoleKey = None,
    ead_key: EADKey = None,
    unit: Unit = "eA",
    device: Device = "cpu",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier model or checkpoint.")
    ] = False,
) -> None:
    """Train a model on labels. Repeat the command to resume it."""
    from ase_ead.training.dataset import LabelKeys
    from ase_ead.training.loop import Settings
    from ase_ead.workflows import train as workflow

    settings = Settings(
        epochs=epochs,
        cell_weight=cell_weight,
        atomic_weight=atomic_weight,
        molecular_weight=molecular_weight,
        seed=seed,
    )
    with progress_bar("Training") as update:
        scores = workflow.train(
            labels,
            out,
            test=test or (),
            settings=settings,
            keys=LabelKeys(dipole=dipole_key, ead=ead_key, unit=unit),
            device=device,
            overwrite=overwrite,
            announce=typer.echo,
            progress=lambda epoch, loss: update(epoch, epochs, f"loss {loss:.5f} e·Å per atom"),
        )
    if scores:
        _print_scores(scores)
    typer.echo(f"Wrote {out}")


def evaluate(
    labels: Labels,
    model: Annotated[Path | None, typer.Option(help="A model file; by default the bundled one.")] = None,
    dipole_key: DipoleKey = None,
    ead_key: EADKey = None,
    unit: Unit = "eA",
    device: Device = "cpu",
) -> None:
    """Print a model's errors on labels, for each liquid."""
    from ase_ead.training.dataset import LabelKeys
    from ase_ead.workflows import train as workflow

    keys = LabelKeys(dipole=dipole_key, ead=ead_key, unit=unit)
    _print_scores(workflow.evaluate(labels, model, keys=keys, device=device))


def _print_scores(scores: dict[str, "Score"]) -> None:
    width = max(map(len, scores))
    typer.echo("Mean absolute errors per component in e·Å; the cell dipole's are scaled to 380 atoms.")
    typer.echo(f"{'':{width}}  frames  cell dipole  share of its s.d.     EAD")
    for name, score in scores.items():
        share = f"{score.error / score.spread:.1%}" if score.spread else "-"
        atomic = "-" if score.atomic_error is None else f"{score.atomic_error:.4f}"
        typer.echo(f"{name:{width}}  {score.frames:6}  {score.error:11.4f}  {share:>17}  {atomic:>6}")

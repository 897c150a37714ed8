"""`ase-ead finetune`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from ase_ead.cli.options import Cell, Device, Elements, Jobs, OverwriteModel, Scheduler, Top
from ase_ead.cli.progress import progress_bar
from ase_ead.cli.train import print_scores


def finetune(
    system: Annotated[
        list[str],
        typer.Argument(help="Names or SMILES, with mole ratios as in water:3; or trajectory files."),
    ],
    out: Annotated[Path, typer.Option(help="The model file to write. Its labels stay in OUT.labels.")],
    model: Annotated[
        Path | None, typer.Option(help="The model to adapt; by default the bundled one.")
    ] = None,
    cells: Annotated[int, typer.Option(help="Cells to train on.")] = 100,
    test_cells: Annotated[int, typer.Option(help="Other cells, for the error before and after.")] = 50,
    epochs: Annotated[int, typer.Option(help="Passes over the training cells.")] = 80,
    temperature: Annotated[float, typer.Option(help="Of a named liquid, in K.")] = 300.0,
    top: Top = None,
    elements: Elements = None,
    cell: Cell = None,
    seed: int = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    device: Device = "auto",
    overwrite: OverwriteModel = False,
) -> None:
    """Adapt a model to one liquid: make small cells like it, label them, and train. Repeat it to resume."""
    from ase_ead.workflows import finetune as workflow

    with ExitStack() as bar:
        updates = {}

        def show(stage: str, done: int, total: int) -> None:
            if stage not in updates:
                bar.close()
                updates[stage] = bar.enter_context(progress_bar(stage))
            updates[stage](done, total, "")

        outcome = workflow.finetune(
            system,
            out,
            model=model,
            cells=cells,
            test_cells=test_cells,
            epochs=epochs,
            temperature_K=temperature,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            device=device,
            overwrite=overwrite,
            progress=show,
            top=top,
            elements=elements,
            cell=cell,
        )
    print_scores({"before": outcome.before, "after": outcome.after})
    for note in outcome.notes:
        typer.echo(note)
    if outcome.after.error >= outcome.before.error:
        typer.echo(
            "The new model is no better: keep the old one, or repeat with more --cells and --overwrite."
        )
    typer.echo(f"Wrote {out}, and its labels to {outcome.folder}")

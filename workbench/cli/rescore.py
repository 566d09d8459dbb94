from typing import Annotated

from typer import Option

from workbench.cli import options
from workbench.cli.score import JobsOption
from workbench.messages import count


def command(
    store: options.StorePath,
    metrics: Annotated[
        list[str],
        Option(
            metavar="A,B",
            help="The metrics to add, such as 'hd95,nsd(tolerance=2)'.",
            show_default=False,
        ),
    ],
    arms: options.ArmsOption = None,
    data: options.DataOption = None,
    jobs: JobsOption = None,
) -> None:
    """Add metrics to finished runs, from their saved predictions. Nothing is trained again.

    \b
    Example:
      workbench rescore records/synthetic --metrics 'hd95,cldice(peels=12)'
      workbench compare records/synthetic --metric hd95
    """
    from workbench.metrics.catalogue import parse_metrics
    from workbench.scoring.rescoring import rescore
    from workbench.store.store import Store
    from workbench.trainers.running import predictor

    added = rescore(Store(store), parse_metrics(metrics), arms, data, jobs, predictor)
    names = ", ".join(dict.fromkeys(metric.name for _, new in added for metric in new))
    print(f"Added {names} to {count(len(added), 'run')}." if added else "Nothing to add.")

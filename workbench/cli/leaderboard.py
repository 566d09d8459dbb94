from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from workbench.cli import options
from workbench.cli.options import Format
from workbench.messages import UserError


class Method(StrEnum):
    mean_then_rank = "mean-then-rank"
    rank_then_mean = "rank-then-mean"


class RuleSet(StrEnum):
    standard = "standard"
    anatomy3 = "anatomy3"


RulesOption = Annotated[
    RuleSet, Option(help="anatomy3 leaves false alarms out of the ranks, as that challenge did.")
]
TieOption = Annotated[
    float | None,
    Option(metavar="D", help="Entries within D of the best also win. Default: 0.01 for Dice."),
]
CutoffOption = Annotated[
    float | None, Option(metavar="X", help="A mean worse than X never wins. Default: 0.6 for Dice.")
]
RankingOption = Annotated[
    Method, Option(help="Average the scores and then rank, or rank on each case and then average.")
]


def command(
    source: Annotated[
        Path, Argument(metavar="STORE", help="A folder of records, or a file of published means.")
    ],
    metric: options.MetricOption = "dice",
    distance: Annotated[
        str | None,
        Option(
            metavar="METRIC",
            help="The metric of the distance table. Default: avg_hausdorff, assd, hd95 or hd.",
        ),
    ] = None,
    tie: TieOption = None,
    cutoff: CutoffOption = None,
    by: Annotated[
        str | None,
        Option(
            metavar="ATTRIBUTE", help="Rank each value of this attribute apart. Default: modality."
        ),
    ] = None,
    arms: options.ArmsOption = None,
    ranking: RankingOption = Method.mean_then_rank,
    rules: RulesOption = RuleSet.standard,
    figure: Annotated[
        Path | None,
        Option(metavar="FILE", help="Draw how certain each rank is: .png, .svg or .pdf."),
    ] = None,
    split: options.SplitOption = None,
    attributes: options.AttributesOption = None,
    trust_imports: options.TrustImportsOption = False,
    format: options.FormatOption = Format.table,
) -> None:
    """Rank participants by structure and modality, and overall.

    \b
    Example:
      workbench leaderboard records/organs --ranking rank-then-mean --figure ranks.pdf
      workbench leaderboard published_means.csv --tie 0.02
    """
    if not source.exists():
        raise UserError(f"{source} does not exist. Give a store, or a file of means.")

    from workbench.challenges.leaderboard.board import leaderboard
    from workbench.store.store import Store

    held = Store(source, attributes) if attributes else source
    board = leaderboard(
        held, metric, distance, tie, cutoff, by, arms, ranking, split, trust_imports, rules
    )
    if figure:
        from workbench.report.figures import figure_bytes, file_format

        options.write(figure, figure_bytes(board.stability(), file_format(figure)))
    options.show_all(board.tables, format)

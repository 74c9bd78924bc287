"""Results that can show themselves: in words, as a frame, a plot or a page, and in a notebook."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any

from opelab.evaluation import ranking, result
from opelab.report.logs import frames, page
from opelab.report.logs.verdict import summary
from opelab.report.plots.chart import Chart
from opelab.report.plots.diagnostics import diagnostic_charts

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure


class _Shown(ABC):
    @property
    @abstractmethod
    def _outcome(self) -> result.Evaluation | ranking.Ranking[Any]: ...

    @property
    @abstractmethod
    def _results(self) -> list[Evaluation]:
        """The one that the verdict is of comes first."""

    @property
    def verdict(self) -> str:
        """In a sentence."""
        return summary(self._outcome).sentence

    def plot(self) -> Figure:
        """The lift with its interval, above any segments and risk."""
        from opelab.report.plots.figures import stacked

        return stacked([page.picture(self._outcome), *page.details(self._results[0])])

    def to_html(self, title: str = "") -> str:
        """The page that `--report` writes."""
        charts = {one.name: one.diagnostic_charts for one in self._results}
        return page.html("logs.html", title, self._outcome, charts)

    def _repr_html_(self) -> str:
        return page.html("notebook.html", "", self._outcome, {})


class Evaluation(_Shown, result.Evaluation):
    _KEPT = (*result.Evaluation._KEPT, "diagnostic_charts")

    @property
    def _outcome(self) -> Evaluation:
        return self

    @property
    def _results(self) -> list[Evaluation]:
        return [self]

    @cached_property
    def diagnostic_charts(self) -> list[Chart]:
        return diagnostic_charts(self)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"verdict": self.verdict}

    def to_frame(self, part: str = "estimates") -> pandas.DataFrame:
        """The estimates, or "metrics" or "segments" with their lifts."""
        return frames.of_evaluation(self, part)


class Ranking(_Shown, ranking.Ranking[Evaluation]):
    @property
    def _outcome(self) -> Ranking:
        return self

    @property
    def _results(self) -> list[Evaluation]:
        return list(self.from_leader.values())

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"verdict": self.verdict}

    def to_frame(self, part: str = "candidates") -> pandas.DataFrame:
        """The candidates or their "differences"; or each one's "estimates", "metrics" or
        "segments"."""
        return frames.of_ranking(self, part)

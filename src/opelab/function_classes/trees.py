"""Features from gradient-boosted trees. LightGBM loads only when they are grown."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from opelab.data.arrays import Array, Bools, Floats, Ints, compiled, frozen
from opelab.function_classes.base import Examples, FunctionClass
from opelab.function_classes.basis import Basis, Regression
from opelab.function_classes.features import Design, Raw
from opelab.function_classes.held_out import dense_basis
from opelab.function_classes.inputs import Inputs

ROOT = -1
MAX_INPUTS = 128  # the most relevant; the cost of a tree grows with them
PATIENCE = 4  # trees that gain nothing on held-out rows, before boosting stops
# One thread, so that sums add up in one order, and workers do not fight for cores.
QUIET = {"num_threads": 1, "verbosity": -1, "deterministic": True, "force_col_wise": True}


@dataclass(frozen=True)
class Trees(FunctionClass):
    """Boosting finds the regions that a linear fit gets wrong. Each becomes a feature, and their
    values are then solved together."""

    max_features: int = 160
    n_leaves: int = 6
    learning_rate: float = 0.4
    ridge: float | None = None

    def __post_init__(self) -> None:
        if not (2 <= self.n_leaves <= self.max_features <= 4096 and 0 < self.learning_rate <= 1):
            raise ValueError(
                "it needs 2 <= n_leaves <= max_features <= 4,096, and a learning_rate from 0 to 1"
            )
        if not (self.ridge is None or self.ridge > 0):
            raise ValueError(f"ridge must be above 0, not {self.ridge}")

    def prepare(self) -> None:
        import lightgbm  # noqa: F401

    def learn(self, inputs: Inputs, examples: Examples, rng: np.random.Generator) -> Basis:
        residuals = _linear_residuals(inputs, examples)
        leading = inputs[examples.points][:, :MAX_INPUTS]
        table = np.column_stack([leading, examples.groups]).astype(np.float32)
        n_trees = max(self.max_features // max(len(residuals), 1) // (self.n_leaves - 1), 1)
        splits: dict[tuple[int, bool, int, float], int] = {}
        for root in self._boost(table, residuals, examples, n_trees):
            _collect(root, ROOT, True, leading.shape[1], splits)
        parents, sides, columns, thresholds = np.array(list(splits)).reshape(-1, 4).T
        regions = Regions(parents.astype(np.int64), sides > 0, columns.astype(np.int64), thresholds)
        return dense_basis("trees", inputs, regions, examples, self.ridge)

    def _boost(
        self, table: Array, residuals: list[tuple[Floats, Floats]], examples: Examples, n_trees: int
    ) -> list[Any]:
        import lightgbm

        training, testing = ~examples.held_out, examples.held_out
        if not (residuals and training.any() and testing.any()):
            return []
        settings = {"num_leaves": self.n_leaves, "learning_rate": self.learning_rate, **QUIET}
        settings |= {"lambda_l2": 10, "min_data_in_leaf": min(20, int(training.sum()) // 8 + 1)}
        action, roots = [table.shape[1] - 1], []
        rows = lightgbm.Dataset(table[training], categorical_feature=action, params=settings)
        checks = rows.create_valid(table[testing], params=settings)
        for residual, weights in residuals:
            # LightGBM takes weights that are all 1 for none, and would keep the last label's.
            for data, own in ((rows, training), (checks, testing)):
                data.set_label(residual[own]).set_weight(weights[own] + 1e-3)
            model = lightgbm.train(
                settings | {"early_stopping_round": PATIENCE},
                rows,
                n_trees,
                valid_sets=[checks],
            )
            roots += [tree["tree_structure"] for tree in model.dump_model()["tree_info"]]
        return roots


def _linear_residuals(inputs: Inputs, examples: Examples) -> list[tuple[Floats, Floats]]:
    """Of the main labels that vary, each with its weights."""
    basis = dense_basis("linear", inputs, Raw(), examples).select(examples.points)
    rows, found = np.arange(len(examples.points)), []
    for index in examples.main_labels:
        if (label := examples.standardised[:, index]).any():
            weights = examples.weights_of(index)
            regression = Regression(basis, rows, examples.actions, weights * ~examples.held_out)
            theta = basis.solver(regression.gram, basis.reward_ridge)(regression.sums(label))
            found.append((label - regression.at(theta), weights))
    return found


def _collect(
    node: Any, parent: int, side: bool, action: int, splits: dict[tuple[int, bool, int, float], int]
) -> None:
    """Splits on the action are passed over: each action gets its own value for every region."""
    if "split_feature" not in node:
        return
    places = [(parent, side)] * 2
    if node["split_feature"] != action:
        key = (parent, side, node["split_feature"], node["threshold"])
        own = splits.setdefault(key, len(splits))
        places = [(own, False), (own, True)]
    for child, place in zip(("left_child", "right_child"), places, strict=True):
        _collect(node[child], *place, action, splits)


@dataclass(frozen=True, eq=False)
class Regions:
    """Feature j is 1 on one side of its parent's split, where input columns[j] > thresholds[j]."""

    kind: ClassVar[str] = "regions"
    parents: Ints
    sides: Bools
    columns: Ints
    thresholds: Floats

    def __call__(self, inputs: Array) -> Design:
        arrays = (inputs.T, self.parents, self.sides, self.columns, self.thresholds)
        return _memberships(*map(frozen, arrays)).T


@compiled
def _memberships(
    inputs: Array, parents: Ints, sides: Bools, columns: Ints, thresholds: Floats
) -> Bools:
    """(features, rows), from `inputs` (inputs, rows)."""
    above = np.empty((len(parents), inputs.shape[1]), dtype=np.bool_)
    below, everywhere = np.empty_like(above), np.ones(inputs.shape[1], dtype=np.bool_)
    for j, parent in enumerate(parents):
        inside = everywhere if parent == ROOT else above[parent] if sides[j] else below[parent]
        values, threshold = inputs[columns[j]], thresholds[j]
        for row in range(len(inside)):
            above[j, row] = inside[row] & (values[row] > threshold)
            below[j, row] = inside[row] & (values[row] <= threshold)
    return above

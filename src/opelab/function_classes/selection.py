"""The default function class for features."""

from dataclasses import dataclass

import numpy as np

from opelab.data import Trajectories
from opelab.data.threads import side_by_side
from opelab.function_classes.action_inputs import are_inputs
from opelab.function_classes.base import Examples, FunctionClass
from opelab.function_classes.basis import Basis
from opelab.function_classes.held_out import dense_basis
from opelab.function_classes.inputs import Inputs
from opelab.function_classes.learned import LearnedBasis
from opelab.function_classes.linear import Linear
from opelab.function_classes.neural import Neural
from opelab.function_classes.trees import Trees

ROWS_PER_PAIR = 10  # with as many, features that repeat are a table
QUICK_NETWORK = Neural(width=48, depth=1, budget=1500)


@dataclass(frozen=True)
class BestHeldOut(FunctionClass):
    """The class whose features best predict the reward and the next value on held-out episodes."""

    def learn(self, inputs: Inputs, examples: Examples, rng: np.random.Generator) -> Basis:
        kinds: list[FunctionClass] = [Linear(), Trees(), QUICK_NETWORK]
        bases: list[Basis] = []
        if examples.errors_compound and examples.taught_by:
            # The full network teaches itself better values, by which all three are then judged.
            taught = Neural().learn(inputs, examples, rng)
            assert isinstance(taught, LearnedBasis)
            kinds, examples = kinds[:2], examples.taught_by(taught)
            bases = [dense_basis(taught.name, inputs, taught.features, examples)]
        tasks = zip(kinds, rng.spawn(len(kinds)), strict=True)
        learned = side_by_side(lambda x: x[0].learn(inputs, examples, x[1]), tasks, len(inputs))
        return min(learned + bases, key=lambda basis: basis.held_out_error)

    def is_table_for(self, data: Trajectories) -> bool:
        space, _ = data.numbered_states()
        if space.features is None and not are_inputs(data):
            return True
        return not data.is_continuous and space.size * data.n_actions * ROWS_PER_PAIR <= data.n_rows

    def prepare(self) -> None:
        Trees().prepare()

"""The two sides of a guard, as the questions about one trait see them."""

from dataclasses import replace

from ..data.dataset import Dataset
from ..data.preprocessor import Encoded, Preprocessor, Training, Untrained
from ..data.roll import Roll
from ..models.adapters import Context
from ..stats.association import Association, associate
from ..structure.increments import JointModel
from ..structure.structure import Structure
from ..support.caching import cached_property
from .verdicts import Verdicts


class TraitSides:
    """The training rows and the holdout that have one trait, or all of them."""

    def __init__(self, train: Training | None, holdout: Dataset) -> None:
        self._train = train
        preprocessor = Untrained(holdout) if train is None else train.preprocessor
        self.holdout = Encoded(holdout, preprocessor, private=train is not None and train.private)

    @property
    def train(self) -> Training:
        """The training rows. It is an error if there are none."""
        if self._train is None:
            raise ValueError(
                "this needs training rows, and there are none; the holdout can still judge models "
                "and predictions by a measure"
            )
        return self._train

    def trait(self, trait: str | int) -> "TraitSides":
        """Return the rows that have one of the traits."""
        train = None if self._train is None else self._train.trait(trait)
        return TraitSides(train, self.holdout.data.trait(trait))

    @cached_property
    def context(self) -> Context:
        """What a measure may know before the holdout is read."""
        roll = Roll(None if self._train is None else self._train.samples, self.holdout.samples)
        return Context(self._train, self.holdout.response, roll)

    @cached_property
    def association(self) -> Association:
        """Each column's fit on the training rows."""
        return associate(self.train)[0]

    @cached_property
    def verdicts(self) -> Verdicts:
        """Their place in the ledger."""
        return Verdicts(self.train, self.holdout)

    def require_room_for_covariates(self) -> None:
        """Refuse more covariates than the holdout can fit for itself."""
        covariates, units = self.train.basis.shape[1], self.holdout.samples.units
        if 2 * (covariates + 1) > units:
            raise ValueError(
                f"{covariates} covariates need twice as many independent rows or groups in the "
                f"holdout, which has {units}; is a covariate nested in the groups?"
            )


class MixedSides(TraitSides):
    """The same people for the mixed-model test: with components, and with groups as families."""

    def __init__(self, plain: TraitSides, structure: Structure) -> None:
        self._plain, self.structure = plain, structure
        train, holdout = (
            data.replace(samples=replace(data.samples, groups=None))
            for data in map(structure.adjusted, (plain.train.data, plain.holdout.data))
        )
        super().__init__(Training(train, Preprocessor(train, None)), holdout)

    @cached_property
    def model(self) -> JointModel:
        """The mixed model of both sides."""
        groups = [side.samples.groups for side in (self._plain.train, self._plain.holdout)]
        return JointModel(self.structure, self.train, self.holdout, groups)

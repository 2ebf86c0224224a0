"""The scorecard of each bundle, kept with the state."""

import msgspec

from edgewear.estimator.estimate import Estimate
from edgewear_runtime.state.store import Store
from edgewear_runtime.tools.bundles import Bundles
from edgewear_runtime.tools.scorecard import Score, Scorecard


class Scorecards:
    def __init__(self, store: Store, models: Bundles) -> None:
        self.store = store
        self.cards = {
            key: msgspec.json.decode(card, type=Scorecard) for key, card in store.facts("score").items()
        }
        self.serve(models)

    def serve(self, models: Bundles) -> None:
        self.promises = {m.estimator.model_id: m.estimator.spec.promise for m in models.by_path.values()}
        self._score()

    def record(self, key: str, estimate: Estimate, measured_um: float, unaided_um: float | None) -> None:
        self.cards.setdefault(estimate.model, Scorecard()).record(key, estimate, measured_um, unaided_um)
        self._save(estimate.model)

    def forget(self, key: str) -> None:
        for model_id, card in self.cards.items():
            if card.forget(key):
                self._save(model_id)

    def judged(self, estimate: Estimate) -> Estimate:
        if (
            (score := self.current.get(estimate.model))
            and score.retrain
            and "retrain_needed" not in estimate.reasons
        ):
            estimate.add_reason("retrain_needed")
        return estimate

    def _save(self, model_id: str) -> None:
        self.store.put("score", model_id, msgspec.json.encode(self.cards[model_id]))
        self._score()

    def _score(self) -> None:
        self.current: dict[str, Score] = {
            model_id: self.cards.get(model_id, Scorecard()).score(promise)
            for model_id, promise in self.promises.items()
        }

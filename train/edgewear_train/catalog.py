"""The models that `--model` can name."""

from edgewear.errors import InputError
from edgewear_train.baselines import PassCount
from edgewear_train.default import Default
from edgewear_train.recipe import Recipe

RECIPES: dict[str, Recipe] = {"default": Default(), "pass-count": PassCount()}


def find_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise InputError(f"unknown model {name!r}; the models are {', '.join(RECIPES)}")
    return RECIPES[name]

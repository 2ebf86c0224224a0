"""The tables of the two papers, by their own protocols."""

from dataclasses import replace

from edgewear.dataset.lives import Dataset
from edgewear.output.console import note
from edgewear.signals.window import Window
from edgewear_train.comparison import PASS_COUNT, Comparison, run_folds
from edgewear_train.evaluation import plan_folds
from edgewear_train.recipe import Options

SEED = 42
WINDOW = "50000:60000"
ON_FEATURES = {
    "CNN-ResNet-CBAM-BiGRU and its baselines": ("lstm", "bilstm", "bigru", "cnn-lstm", "resnet-cbam-bigru"),
    "Its ablations": ("cnn", "resnet-cbam", "cnn-cbam-bigru", "resnet-bigru", "resnet-cbam-bigru"),
}
ON_WAVEFORMS = {"ConvLSTM-Att and its baselines": ("conv1d", "convlstm", "convlstm-att")}
TABLES = ON_FEATURES | ON_WAVEFORMS


def compare_papers(dataset: Dataset, options: Options | None = None, seeds: int = 1) -> Comparison:
    """Every model of `TABLES` that the set can feed, as published."""
    options, windowed = options or Options(seed=SEED), dataset
    if dataset.features:
        note("This set is a feature table: its features are used as they are, and ConvLSTM-Att is left out")
    elif dataset.read(dataset.lives[0].passes[0]).length < Window.parse(WINDOW).stop:
        note(f"These passes are too short for the paper's window, {WINDOW}: using {dataset.window}")
    else:
        windowed = replace(dataset, window=WINDOW)
    sets = {name: windowed for names in ON_FEATURES.values() for name in names}
    if not dataset.features:
        sets |= {name: dataset for names in ON_WAVEFORMS.values() for name in names}
    sets[PASS_COUNT] = windowed
    return run_folds({name: plan_folds(each, name, options) for name, each in sets.items()}, seeds)

"""Proof, at export, that TensorRT takes a bundle."""

from typing import NamedTuple

from edgewear.backends import cuda, tensor_rt
from edgewear.backends.selftest import self_test
from edgewear.bundle import Bundle
from edgewear.errors import InputError


class CheckedEngine(NamedTuple):
    plan: bytes
    status: str  # how far it was checked, in words


def checked_engine(bundle: Bundle) -> CheckedEngine:
    """Build an engine, and make it pass the self-test if this machine has a GPU."""
    try:
        trt, plan = tensor_rt.library(), tensor_rt.build(bundle)
    except (InputError, ImportError) as error:
        raise InputError(f"{error}. Export without --tensorrt: the box builds its own engine") from error
    built = f"built by {trt.__name__} {trt.__version__}"
    try:
        gpu = cuda.gpu()
    except InputError as error:
        return CheckedEngine(plan, f"{built}, but not run: {error}")
    self_test(bundle, tensor_rt.Engine(plan, bundle).run)
    return CheckedEngine(plan, f"{built}; passed the self-test on {gpu}")

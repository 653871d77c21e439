import pytest
from hypothesis import HealthCheck, settings

from sapwood.jit.cache import list_bundled_targets, read_bundled_file
from sapwood.jit.compiler import initialize_numba
from sapwood.jit.loader import list_loaded_specializations

initialize_numba()  # for tests that call routines from `numba.njit` functions

# Seeded, and with no deadline: the first example of a test may have to compile kernels.
settings.register_profile(
    "sapwood",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("sapwood")

checked_specializations = set()


def is_reachable(function, signature):
    if function.__name__ == "run_worker":
        # Tests call `fit_binned` in memory. Users reach its criteria only through Dask's kernels.
        return signature.items[0].tuple_class.__name__ == "SecondOrderGain"
    return function.__module__.startswith("sapwood.")


@pytest.fixture(autouse=True)
def require_bundled_kernels(request):
    """With a bundle, as in CI, fail the first test that needs a kernel that the bundle lacks."""
    yield
    if not list_bundled_targets():
        return
    specializations = set(list_loaded_specializations()) - checked_specializations
    checked_specializations.update(specializations)
    if request.node.get_closest_marker("kernels"):  # these may pass types that no user can
        return
    missing = [
        f"{function.__module__}.{function.__name__}: {str(signature)[:600]}"
        for function, signature in specializations
        if is_reachable(function, signature) and not read_bundled_file(function, signature)
    ]
    assert not missing, (
        "The bundle lacks these specializations. If it is stale, rerun `python -m "
        "sapwood.precompile`. Otherwise pass the usual array types, or extend its workloads."
    )

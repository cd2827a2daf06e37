import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from sbnn import InputError
from sbnn.threads import at_most, in_threads
from tests.helpers import prior_alone, quick, wave


def blas_threads():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


@pytest.mark.parametrize("jobs", [1, 3])
def test_work_stays_within_the_bound_however_it_nests(jobs):
    together = threading.Barrier(jobs, timeout=10)

    def inner(_):
        together.wait()
        return set(in_threads(lambda _: threading.get_ident(), range(4)))

    with at_most(jobs):
        assert len(set().union(*in_threads(inner, range(2 * jobs)))) == jobs
        assert set(blas_threads()) == {1}


def test_predicting_from_several_threads_leaves_blas_as_it_was():
    model, x = prior_alone().fit(*wave(50)), wave(2100)[0]
    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        before = blas_threads()
        list(pool.map(model.predict, [x] * 8))
        assert blas_threads() == before


def test_the_bound_does_not_change_the_answers():
    x, y = wave()
    one, all_cores = (quick(n_jobs=jobs).fit(x, y).predict(x) for jobs in (1, None))
    assert np.allclose(one, all_cores, atol=1e-4)


def test_no_threads_at_all_is_refused():
    with pytest.raises(InputError, match="n_jobs"):
        prior_alone(n_jobs=0).fit(*wave(20))

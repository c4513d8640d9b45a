"""Station diversity, against exact arithmetic and simulation."""

from collections import Counter
from datetime import datetime, timedelta
from decimal import Decimal, localcontext

import numpy as np
import pytest

from conservai_geo.biodiversity.station_summary import station_table
from tests.surveys.support import build


def table_of(*samples):
    start = datetime(2020, 1, 1)
    records = [
        (f"s{station:03d}", f"species {species}", start + timedelta(hours=event))
        for station, counts in enumerate(samples)
        for species, count in enumerate(counts)
        for event in range(count)
    ]
    spells = [(f"s{station:03d}", start, "2020-12-31") for station in range(len(samples))]
    return station_table(build(spells, records))


def papers_formula(counts):
    with localcontext(prec=400):
        n, tally = sum(counts), Counter(counts)
        f1, f2 = tally[1], tally[2]
        seen = sum(Decimal(x) / n * sum(1 / Decimal(k) for k in range(x, n)) for x in counts)
        a = (
            Decimal(2 * f2) / ((n - 1) * f1 + 2 * f2)
            if f2
            else Decimal(2) / ((n - 1) * (f1 - 1) + 2)
        )
        if a == 1 or not f1:
            return float(seen)
        tail = -a.ln() - sum((1 - a) ** r / r for r in range(1, n))
        return float(seen + Decimal(f1) / n * (1 - a) ** (1 - n) * tail)


@pytest.mark.parametrize(
    "counts", [[1], [1, 1], [5, 3], [4, 2, 1], [1] * 9, [3000, 1, 1], [900, 1, *[2] * 40]], ids=str
)
def test_estimator_is_the_papers_even_where_floats_cancel(counts):
    assert table_of(counts)["shannon_chao"][0] == pytest.approx(papers_formula(counts), abs=1e-9)


def test_station_that_saw_nothing_has_an_empty_index():
    table = table_of([], [3, 3])
    assert table.loc[0, ["trap_nights", "events", "richness"]].tolist() == [365, 0, 0]
    assert table.loc[0, "shannon":].isna().all()
    assert table.loc[1, ["shannon", "coverage"]].tolist() == pytest.approx([np.log(2), 1])


@pytest.mark.parametrize(("events", "tolerance"), [(20, 0.1), (400, 0.02)])
def test_correction_removes_the_bias_and_the_variance_is_calibrated(events, tolerance):
    shares = 1 / np.arange(1, 26)
    shares /= shares.sum()
    truth = -shares @ np.log(shares)
    table = table_of(*np.random.default_rng(0).multinomial(events, shares, 200))
    assert table["shannon_chao"].mean() == pytest.approx(truth, abs=tolerance)
    assert table["shannon"].mean() < truth - tolerance
    assert table["shannon_variance"].mean() == pytest.approx(table["shannon_chao"].var(), rel=0.35)


def test_variance_depends_on_the_counts_alone():
    variances = table_of([5, 1, 2, 1], [9, 9], [1, 1, 2, 5])["shannon_variance"]
    assert variances[0] == variances[2] > variances[1]

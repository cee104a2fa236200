from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from nvme_support import toy_keys

import fhe_accel as fa
from fhe_accel.experiments.nvme_tfhe.regression import TABLES
from fhe_accel.lab.reproduction.cells import cells_of
from fhe_accel.protocols import nvme
from fhe_accel.protocols.nvme import approximate, regression
from fhe_accel.schemes import tfhe

HORSEPOWER = [130, 165, 150, 150, 140, 198, 220, 215, 225, 190, 170, 160, 150, 225, 95]
MPG = [18, 15, 18, 16, 17, 15, 14, 14, 14, 15, 15, 14, 15, 14, 24]


@pytest.fixture
def holding(tmp_path):
    with nvme.Drive.format(tmp_path / "drive", 1 << 32) as drive:
        yield lambda keys: (drive.store_keys(keys.public), drive)[1]


def test_auto_mpg_starts_with_the_papers_rows():
    x, y = regression.auto_mpg()
    assert (len(x), len(y), x[:15], y[:15]) == (392, 392, HORSEPOWER, MPG)


@pytest.mark.large
@pytest.mark.parametrize("preset", ["toy", pytest.param("4bit", marks=pytest.mark.full)])
def test_the_encrypted_sums_of_the_papers_15_rows_are_exact(holding, preset):
    keys = toy_keys() if preset == "toy" else tfhe.keygen(tfhe.PRESETS[preset], seed=1)
    fit = regression.fit(holding(keys), keys, HORSEPOWER, MPG)
    x, y = np.array(HORSEPOWER), np.array(MPG)
    assert (fit.x, fit.y, fit.xx, fit.xy) == (x.sum(), y.sum(), x @ x, x @ y)
    assert [float(fit.slope), float(fit.intercept)] == pytest.approx(np.polyfit(x, y, 1))
    print(fit)


def test_signed_and_narrow_columns(holding):
    keys, x, y = toy_keys(), [-3, 0, 4], [5, -1, -9]
    drive = holding(keys)
    fit = regression.fit(drive, keys, x, y, (-3, 4), (-20, 5))
    assert (fit.slope, fit.intercept) == (-2, -1)
    for columns, cause in [
        (([1, 2], [1]), "two or more rows"),
        (([1, 2], [1, 0.5]), "takes integers"),
        (([1, 300], [1, 2]), "outside 0 to 255"),
    ]:
        with pytest.raises(fa.InputError, match=cause):
            regression.fit(drive, keys, *columns)
    with pytest.raises(fa.InputError, match="no line fits"):
        _ = fit._replace(x=6, xx=12).slope


def test_the_papers_program_has_table_23s_bootstraps():
    programs = [approximate.program(approximate.NOISE_FREE, rows, folded=True) for rows in (2, 15)]
    assert [program.bootstraps for program, _ in programs] == [20, 98]


def test_the_papers_arithmetic_refuses_rows_that_overflow():
    x, y = ([int(value) for value in column[:16]] for column in regression.auto_mpg())
    with pytest.raises(fa.RangeError, match="overflow"):
        approximate.plain(x, y)


@pytest.mark.large
def test_real_encryption_moves_the_papers_terms(holding):
    """Even a secret of 8 bits makes the modulus switch miss its entry."""
    keys = tfhe.keygen(
        replace(approximate.NOISE_FREE, dimension=8, switching_digits=12, noise_log2=-30), seed=1
    )
    x, y = (approximate.to_steps(column[:2], 11) for column in (HORSEPOWER, MPG))
    found, plain = approximate.fit(holding(keys), keys, x, y), approximate.plain(x, y)
    assert found != plain
    assert all(abs(found[name] - plain[name]) < 20 for name in ("sum xy", "sum x^2", "(sum x)^2"))


def cells(name):
    table = next(table for table in TABLES if table.name == name)
    return {(cell.row, cell.column): cell for cell in cells_of("nvme_tfhe", table, False)}


@pytest.mark.large
def test_table_20_is_matched_without_noise():
    found = [cell for cell in cells("20").values() if cell.column == "Ciphertext learning"]
    steps = [49, 2583, 238, 750, 50, -1, 562, 8144, 542, 20, 335, -41, 368, 24]
    assert [cell.ours for cell in found] == [count * Fraction(20, 1 << 14) for count in steps]
    for cell in cells("20").values():
        places = 4 if cell.column == "Relative error" else 5
        assert cell.ours == pytest.approx(cell.printed, abs=0.6 * 10**-places)


@pytest.mark.large
def test_the_other_tables_of_the_regression():
    assert all(
        cell.ours == cell.printed for table in ("18", "21") for cell in cells(table).values()
    )
    for cell in (cells("19") | cells("22")).values():
        if cell.row.startswith("(12") and cell.column != "Ciphertext learning":
            assert "least-squares" in cell.note
        elif cell.source != "not_run":
            assert cell.ours == pytest.approx(cell.printed, abs=0.0016)
    times = cells("23")
    assert len(times) == 12
    assert times["(14, 15)", "t_b"].ours == pytest.approx(98 / 20 * times["(11, 2)", "t_b"].ours)
    assert all(90 < cell.ours < 100 for cell in times.values() if cell.unit == "%")

import pytest

from fhe_accel import lab
from fhe_accel.experiments.trident import runs

pytestmark = pytest.mark.large


def test_traffic_has_the_like_for_like_rows():
    cells = {(cell.row, cell.column): cell for cell in lab.reproduce("trident", "V")}
    # By hand: a 21-byte point an item, and for each pair of partitions two 17-bit differences up
    # and seven ciphertexts of one 30-bit limb down.
    points, pairs = 21 * 2**27, 24576 // 2
    up, down = points + pairs * 2 * 8192 * 17 / 8, points + pairs * 7 * 2 * 8192 * 30 / 8
    assert cells["R - S", "Trident"].ours == pytest.approx(up / 2**30, rel=0.002)
    assert cells["S - R", "Trident"].ours == pytest.approx(down / 2**30, rel=0.002)
    assert 3 < cells["Like for like, exact", "Trident's gain"].ours < 8


@pytest.mark.full
def test_every_cell_of_the_ten_tables_has_its_source():
    cells = lab.reproduce("trident", full=True)
    tables = "I IV V VI VII VIII IX X XI XII Fig2 Fig3 Fig14"
    assert " ".join(dict.fromkeys(cell.table for cell in cells)) == tables
    assert all((cell.ours is None) == (cell.source == "quoted") for cell in cells)
    assert {cell.source for cell in cells if cell.table == "X"} == {"measured"}


def test_a_cell_is_given_only_the_causes_that_bear_on_it():
    def causes(run, step):
        return {runs.BASELINE, runs.INTERPOLATION} & set(run.causes(runs.FPGA, runs.STEPS[step]))

    assert causes(runs.Run("trident"), "PoM") == {runs.INTERPOLATION}
    assert causes(runs.Run("apsi"), "Decryption") == {runs.BASELINE}
    assert not causes(runs.Run("trident"), "Decryption") | causes(runs.Run("apsi"), "OPRF & Hash")
    assert not causes(runs.Run("trident", paired=False), "PoM")
    assert runs.INTERPOLATION not in runs.Run("apsi").causes(runs.FPGA)

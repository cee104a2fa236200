from pathlib import Path

import numpy as np
import pytest

import fhe_accel as fa
from fhe_accel import lab
from fhe_accel.backends.tracing import DryRun
from fhe_accel.experiments.poseidon import platform, workloads
from fhe_accel.protocols.workloads import ResNet, ResNetWeights
from fhe_accel.schemes import ckks

SERIAL_NTT = f"{Path(__file__).parents[2]}/examples/serial_ntt/core.py:NTT"
ON_PAPER = {"accelerator": platform.PAPER, "memory": platform.HBM}

pytestmark = pytest.mark.large


def differences(table):
    cells = lab.reproduce("poseidon", table)
    return {(c.row, c.column): c.ours for c in cells if c.ours not in (None, c.printed)}


def test_the_counting_tables_differ_from_the_paper_only_where_we_know_why():
    assert differences("I") == {
        ("Modup", "NTT"): "yes",
        ("Moddown", "NTT"): "yes",
        ("PMult", "MA"): "no",
        ("PMult", "NTT"): "no",
    }
    assert differences("II") == {("k=6", "Mult/Add (fused)"): 64 * 63}
    assert differences("III") == {}


def test_hadd_runs_at_the_speed_of_hbm():
    rates = {c.row: c.ours for c in lab.reproduce("poseidon", "IV") if c.column == "Poseidon"}
    roofline = 460.8e9 / (3 * 2 * 44 * 65536 * 4)
    assert 0.95 * roofline < rates["HAdd"] < roofline


def test_the_tables_price_a_trace_as_the_public_model_does():
    trace = workloads.traces("Packed Bootstrapping")[0]
    report, cost = lab.model(trace, **ON_PAPER), platform.total(trace.calls)
    assert (cost.cycles, cost.bytes_moved) == (report.cycles, report.bytes_moved)
    groups = workloads.basic_operations(trace)
    assert [call for _, calls in groups for call in calls] == trace.calls
    assert {name for name, _ in groups} == set(workloads.OPERATIONS)


def small_resnet():
    parameters = ckks.Parameters(degree=1024, levels=5, bootstrapping=True, allow_insecure=True)
    resnet = ResNet(parameters, ResNetWeights.random(channels=4, blocks=1), side=4)
    with fa.use_backend(DryRun()):
        keys = ckks.keygen(parameters, rotations=resnet.rotations)
        image = resnet.encrypt(keys.public, np.zeros((3, 4, 4)))
    return lab.dry_run(resnet.run, image)


def resnet_20():
    return workloads.traces("ResNet-20")[0]


@pytest.mark.parametrize("traced", [small_resnet, pytest.param(resnet_20, marks=pytest.mark.full)])
def test_a_slower_outside_ntt_lengthens_resnet(traced):
    trace = traced()
    own = lab.model(trace, clock_mhz=450, **ON_PAPER)
    slower = lab.model(trace, cores={"ntt": SERIAL_NTT}, clock_mhz=450, **ON_PAPER)
    print(f"{own.seconds:.4g} s against {slower.seconds:.4g} s")
    assert list(slower.units) == ["poseidon"]
    assert slower.cycles > 10 * own.cycles


@pytest.mark.full
def test_every_cell_has_its_source():
    cells = lab.reproduce("poseidon", full=True)
    assert all((cell.ours is None) == (cell.source == "quoted") for cell in cells)
    lanes = [cell.ours for cell in cells if (cell.table, cell.column) == ("Fig11", "time")]
    assert lanes == sorted(lanes, reverse=True)

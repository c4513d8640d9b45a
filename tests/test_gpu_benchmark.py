"""The GPU benchmark's own logic, with the CPU on both sides."""

from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest

from tests.support import require


@pytest.fixture
def gpu():
    require(find_spec("effdet") and find_spec("flwr"), "the camtrap or hsa extra is absent")
    torch = import_module("torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield import_module("benchmarks.gpu")
    torch.set_num_threads(threads)


def test_every_path_runs_with_nothing_downloaded(gpu, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    gpu.main(["--device", "cpu", "--small"])
    results = capsys.readouterr().out.partition("Minutes in all")[0]
    assert results.count(": met)") == 12, results
    assert "FAILED" not in results


def test_without_a_gpu_it_fails_and_says_so(gpu, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: False)
    with pytest.raises(SystemExit, match="no GPU that torch can use"):
        gpu.main([])


def test_rounding_passes_and_wrong_results_do_not(gpu):
    logits = np.random.default_rng(0).normal(-5, 0.2, 1000)
    assert gpu.difference([logits.astype(np.float16)], [logits]) < gpu.HALF
    for wrong in (logits[::-1], logits[1:], np.full(1000, -5.0), np.append(logits[1:], np.nan)):
        assert gpu.difference([logits, wrong], [logits, logits]) > gpu.HALF
    assert gpu.difference([np.zeros(9)], [np.zeros(9)]) > gpu.HALF
    assert gpu.difference([["puma", "lynx"]], [["puma", "puma"]]) == 0.5
    assert not gpu.attempt("A path that raises", lambda: 1 / 0, at_most=1)

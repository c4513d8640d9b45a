"""torch's meta device stands in for a GPU: it computes nothing, but refuses tensors on the CPU."""

import numpy as np
import torch
from conservai_hsa.federation import simulation
from conservai_hsa.federation.site import Site
from conservai_hsa.model.backbones import BackboneChoice
from conservai_hsa.model.training import train_locally
from conservai_hsa.plan import MODALITIES, Training
from conservai_hsa.records.observations import read_observations

from tests.hsa.synthetic import LION, OWL, write_table
from tests.support import assert_refused


def test_a_training_step_leaves_no_tensor_behind_on_the_cpu(backbone, tmp_path):
    holdings = {modality: [LION] for modality in MODALITIES} | {"genomic": [LION, OWL]}
    site = Site(read_observations(write_table(tmp_path / "a.csv", holdings, each=2)))
    choice = BackboneChoice(str(backbone), str(backbone), fine_tune=True)
    simulation.prepare({"a": site}, choice, Training(local_steps=1))
    model, absent = site.model.to("meta"), torch.zeros(2, dtype=torch.bool)
    train_locally(model, site.examples, {}, absent, np.random.default_rng(0))
    trained = {name.split(".")[0] for name, w in model.trained().items() if w.grad is not None}
    assert trained == {"head", *MODALITIES}


def test_a_device_that_is_absent_is_refused(hsa, reserves, tmp_path):
    done = hsa("simulate", reserves["west"], "--out", tmp_path / "model", "--device", "cuda:99")
    assert_refused(done, "cannot compute on 'cuda:99'")

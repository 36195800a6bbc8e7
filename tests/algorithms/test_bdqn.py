import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from pomdp_rl import load_policy
from pomdp_rl.algorithms import BDQN
from pomdp_rl.callbacks import Evaluation
from pomdp_rl.core.actor import Inputs
from pomdp_rl.data.transitions import Transitions
from pomdp_rl.functional import linear_posterior
from pomdp_rl.networks import LSTM
from pomdp_rl.networks.bayesian import Posterior
from tests.support.training import fit

SMALL = {"hidden_sizes": [16], "learning_rate": 0.01, "tau": 0.1, "warmup_steps": 128}


def test_the_posterior_of_one_weight():
    # φ = 1 twice, y = 1 and 3. The precision is 2 / 4 + 1 / 2, and the mean (4 / 4) over that.
    mean, root = linear_posterior(tensor([[2.0]]), tensor([4.0]), 2, 4)
    assert_close((mean, root), (tensor([1.0]), tensor([[1.0]])))


def test_the_networks_posterior_is_the_closed_form_for_each_action():
    model = BDQN(hidden_sizes=[1], prior_variance=1, noise_variance=1, warmup_steps=100)
    fit("Chain-v0", 4, model, env_kwargs={"ending": "terminated"})
    layer = model.q_network.head.features[0]
    with torch.no_grad():
        layer.weight.copy_(tensor([[0.0, 1, 2]]))  # φ = (the cell's number, 1)
        layer.bias.zero_()
    inputs = Inputs(torch.eye(3)[:, None], torch.zeros(3, 0))
    rewards = tensor([1.0, 3, 6])
    model.regress([Transitions(inputs, tensor([0, 0, 1]), {}, rewards, torch.zeros(3), inputs)])
    # Action 0 has the precision ((2, 1), (1, 3)) and Σφy = (3, 4); 1 has ((5, 2), (2, 2)), (12, 6).
    covariances = torch.stack([tensor([[3, -1], [-1, 2]]) / 5, tensor([[2, -2], [-2, 5]]) / 6])
    assert_close(model.posterior.root @ model.posterior.root.mT, covariances)
    assert_close(model.posterior.mean, tensor([[1.0, 1], [2, 1]]))


def test_samples_have_the_posteriors_covariance():
    posterior = Posterior(1, 2, prior_variance=1, count=20_000)
    posterior.mean, posterior.root = tensor([[1.0, -1]]), tensor([[[1.0, 1], [0, 2]]])
    posterior.resample(torch.Generator().manual_seed(0))
    samples = posterior.samples[:, 0]
    assert_close(samples.mean(0), tensor([1.0, -1]), atol=0.05, rtol=0)
    assert_close(samples.T.cov(), tensor([[2.0, 2], [2, 4]]), atol=0.1, rtol=0)


def test_only_training_explores():
    model = BDQN(prior_variance=10, warmup_steps=100)
    fit("Recall-v0", 4, model)
    model.epsilon, same = 0, (torch.ones(16, 3), torch.ones(16, dtype=torch.bool))
    counts = [
        len(model.make_actor(16, 0, explore=x)(*same)["action"].unique()) for x in (True, False)
    ]
    assert counts == [3, 1]


@pytest.mark.parametrize(
    ("options", "delay"),
    [({}, 0), ({"dueling": True, "memory": LSTM(16), "stored_state": True}, 2)],
    ids=["plain", "dueling, with a memory"],
)
def test_it_learns_to_name_a_cue(options, delay):
    model = BDQN(**SMALL, steps_per_update=16, refit_steps=256, thompson_steps=64, **options)
    evaluation = Evaluation(episodes=100)
    fit("Recall-v0", 3200, model, [evaluation], env_kwargs={"delay": delay}, num_envs=16)
    assert evaluation.scores["Recall-v0"]["success_rate"] == 1
    assert delay or load_policy("checkpoints/last.ckpt").act([0, 0, 1]) == 2

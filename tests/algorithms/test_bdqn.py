import pytest
import torch
from lightning import Callback
from torch import tensor
from torch.testing import assert_close

from pomdp_rl import UserError, load_policy
from pomdp_rl.algorithms import BDQN
from pomdp_rl.callbacks import Evaluation
from pomdp_rl.functional import linear_posterior
from pomdp_rl.networks import LSTM
from pomdp_rl.networks.bayesian import Posterior
from tests.support.collecting import Player, steps_of
from tests.support.training import fit

SMALL = {"hidden_sizes": [16], "learning_rate": 0.01, "tau": 0.1, "warmup_steps": 128}


def test_the_posterior_of_one_weight():
    # φ = 1 twice, y = 1 and 3. The precision is 2 / 4 + 1 / 2, and the mean (4 / 4) over that.
    mean, root = linear_posterior(tensor([[2.0]]), tensor([4.0]), 2, 4)
    assert_close((mean, root), (tensor([1.0]), tensor([[1.0]])))


def on_three_cells(value=0, **options):
    """φ = (the cell's number, 1). Action 0 earns 1 and 3 in the first two, and 1 earns 6."""
    settings = {"prior_variance": 1, "noise_variance": 1, "dueling": bool(value), **options}
    model = BDQN(hidden_sizes=[1], warmup_steps=100, **settings)
    fit("Chain-v0", 4, model, env_kwargs={"ending": "terminated"})
    head = model.q_network.head.requires_grad_(False)
    for weight in head.parameters():
        weight.zero_()
    head.features[0].weight.copy_(tensor([[0.0, 1, 2]]))
    if value:
        head.value[-1].bias.fill_(value)
    model.target_network.load_state_dict(model.q_network.state_dict())
    keys = {"action": [0, 0, 1], "reward": tensor([1.0, 3, 6]) + value, "discount": torch.zeros(3)}
    return model, steps_of(torch.eye(3), **keys)


@pytest.mark.parametrize("value", [0, 5], ids=["plain", "dueling takes V off"])
def test_the_networks_posterior_is_the_closed_form_for_each_action(value):
    model, batch = on_three_cells(value)
    model.regress([batch])
    # Action 0 has the precision ((2, 1), (1, 3)) and Σφy = (3, 4); 1 has ((5, 2), (2, 2)), (12, 6).
    covariances = torch.stack([tensor([[3, -1], [-1, 2]]) / 5, tensor([[2, -2], [-2, 5]]) / 6])
    assert_close(model.posterior.root @ model.posterior.root.mT, covariances)
    assert_close(model.posterior.mean, tensor([[1.0, 1], [2, 1]]))


def test_a_sample_chooses_the_next_action_and_the_mean_judges_it():
    model, batch = on_three_cells()
    model.posterior.mean[:] = tensor([[0.0, 7], [0, 2]])
    model.posterior.samples[:] = tensor([[0.0, 0], [0, 1]])
    batch.update({"reward": torch.zeros(3, 1), "discount": torch.ones(3, 1)})
    assert model.target(batch)[:, 0].tolist() == [2, 2, 2]


def test_a_singular_posterior_names_its_causes():
    model, batch = on_three_cells(prior_variance=1e30)
    with pytest.raises(UserError, match="prior_variance"):
        model.regress([batch])


@pytest.mark.parametrize(
    ("options", "most"),
    [({}, 200), ({"memory": LSTM(4), "sequence_length": 4}, 200), ({"replay_episodes": 3}, 20)],
)
def test_a_regression_counts_no_more_steps_than_may_be_replayed(options, most):
    model, counted = BDQN(warmup_steps=196, refit_steps=200, **options), []
    model.regress = lambda batches: counted.extend(x["valid"].sum() for x in batches)
    fit("Recall-v0", 200, model, env_kwargs={"delay": 4}, num_envs=1)
    assert most / 2 <= sum(counted) <= most


def test_samples_are_drawn_anew_between_regressions():
    class Watch(Callback):
        def on_train_batch_start(self, trainer, model, *_):
            seen.add(model.posterior.samples.sum().item())

    seen = set()
    fit("Recall-v0", 96, BDQN(warmup_steps=0, thompson_steps=32, refit_steps=1000), [Watch()])
    assert len(seen) == 3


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
    counts = [len(Player(model, 16, 0, explore=x)(*same)["action"].unique()) for x in (True, False)]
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

"""A user's module is evolved, trained, saved and found again; one that cannot work is refused at once."""

import shutil

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import erl
from erl.cli import main
from erl.hybrid.build.engine import assemble
from tests.envs import Sampled
from tests.own_torch import Bilinear, Busy, Leaky, Line, with_forward
from tests.runs import ROOT, UNPROBED, assert_same_run, log, tiny

RESIDUAL = f"{ROOT}/examples/my_network.py:Residual,width=8"


def network_of(module, **changes):
    return (
        assemble(tiny(None, network=module, learners="none", **changes)).population.species["network"].network
    )


def test_the_layout_has_neurons_in_columns_and_only_what_training_changes():
    network = network_of(Busy)
    assert [(each.name, each.role, each.shape) for each in network.layout.segments] == [
        ("gain", "weight", (1, 1)),
        ("layers.0.weight", "weight", (6, 6)),
        ("layers.0.bias", "bias", (1, 6)),
        ("layers.1.weight", "weight", (1, 6)),
        ("layers.1.bias", "bias", (1, 6)),
        ("last.weight", "weight", (6, 2)),
        ("last.bias", "bias", (1, 2)),
        ("layers.1.running_mean", "buffer", (1, 6)),
        ("layers.1.running_var", "buffer", (1, 6)),
    ]
    genome = np.random.default_rng(0).normal(size=network.layout.size).astype(np.float32)
    module, views = network.module_with(genome).module, network.layout.views(genome)
    np.testing.assert_array_equal(module.last.weight.detach().T, views[5])
    np.testing.assert_array_equal(module.layers[1].running_var, np.abs(views[8][0]))
    assert torch.equal(
        module.offset, network.module_with(network.initial(np.random.default_rng(1))).module.offset
    )


def test_a_convolutions_filter_is_one_column():
    network = network_of("cnn,channels=3", env="erl/Catch-v0")
    genome = network.initial(np.random.default_rng(0))
    filters = network.module_with(genome).module.encoder.parts[0].layers[0].weight.detach()
    np.testing.assert_array_equal(network.layout.views(genome)[0][:, 1], filters[1].flatten())


def test_the_gradient_for_operators_is_the_slope_of_the_outputs():
    network, rng = network_of(RESIDUAL), np.random.default_rng(0)
    genome, states = network.initial(rng), rng.normal(size=(5, 3)).astype(np.float32)
    outputs, gradient_of = network.traced(genome[None], states)
    np.testing.assert_allclose(outputs[0], network.outputs_on(genome, states), atol=1e-6)
    nudge = 1e-3 * rng.standard_normal(len(genome), np.float32)
    change = network.outputs_on(genome + nudge, states) - network.outputs_on(genome - nudge, states)
    assert gradient_of(np.ones_like(outputs))[0] @ nudge == pytest.approx(change.sum() / 2, rel=0.02)


@pytest.mark.parametrize(
    "settings",
    [
        {
            "network": Busy,
            "learners": ["sac", "td3"],
            "mutation": "proximal",
            "crossover": "distillation,steps=2",
        },
        {"network": Busy, "env": "CartPole-v1", "learners": ["dqn", "sac"], "critic_network": Bilinear},
        {"network": Leaky, "learners": ["td3", "ppo,steps=40,epochs=1"], "evolution": "es"},
        {"critic_network": Bilinear, "learners": ["sac"]},
    ],
    ids=["buffers", "discrete", "memory", "only the critic"],
)
def test_it_trains_migrates_resumes_and_leaves_the_global_generator_alone(tmp_path, settings):
    settings, before = settings | {"frames": 500, "split": "fixed"}, torch.random.get_rng_state()
    run = erl.train(tiny(tmp_path / "whole", **settings))
    assert torch.equal(torch.random.get_rng_state(), before)
    torch.manual_seed(99)
    erl.train(tiny(tmp_path / "parts", **settings | {"frames": 400}))
    erl.resume(tmp_path / "parts", frames=500)
    assert_same_run(tmp_path / "whole", tmp_path / "parts")
    assert (log(run.folder, "learners").groupby("learner").critic_loss.count() > 0).all()
    assert (log(run.folder, "population").origin == "migrant").any()
    assert erl.evaluate(run.policy)["mean"] == run.test_return


def test_a_migrant_carries_its_batch_norms_statistics():
    portfolio = (engine := assemble(tiny(None, network=Busy, learners="td3"))).portfolio
    rng = np.random.default_rng(0)
    portfolio.replay.add(rng.normal(5, 1, (51, 3)), np.zeros((50, 1)), rng.random(50), False, 0)
    portfolio.schedule_updates(4)
    portfolio.train(engine.normaliser.scaling, lambda _: rng)
    actor, states = portfolio.actor(0, engine.normaliser.scaling), rng.random((4, 3), np.float32)
    assert np.abs(actor.network.layout.views(actor.weights)[-2]).min() > 0
    wanted = portfolio.learners[0].agent.actor.eval()(torch.tensor(states)).detach()
    np.testing.assert_allclose(actor.network.outputs_on(actor.weights, states), wanted, atol=1e-6)


def test_a_module_sees_the_structure_of_the_space():
    seen = []

    class Spy(nn.Module):
        def __init__(self, space, outputs):
            super().__init__()
            self.last = nn.Linear(3, outputs)
            seen.append(space)

        def forward(self, observations):
            seen.append(observations)
            return self.last(observations["pair"][0])

    pair = spaces.Tuple([spaces.Discrete(3, start=4), spaces.Box(0, 9, (2, 2))])
    space = spaces.Dict(pair=pair, screen=spaces.Box(0, 255, (3, 12, 12), np.uint8))
    policy = erl.Evolution(env=lambda: Sampled(space), network=Spy).ask()[0]
    policy.act({"pair": (5, np.ones((2, 2))), "screen": np.full((3, 12, 12), 51, np.uint8)})
    assert seen[0]["screen"] == spaces.Box(0, 1, (3, 12, 12)) and seen[0]["pair"][0].n == 3
    assert seen[-1]["pair"][0].tolist() == [[0, 1, 0]] and seen[-1]["pair"][1].shape == (1, 2, 2)
    np.testing.assert_allclose(seen[-1]["screen"], np.full((1, 3, 12, 12), 0.2), rtol=1e-6)


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (lambda space, outputs: nn.Linear(3, 7), r"shape \(3, 7\) in place of \(3, 2\).*`outputs`"),
        (lambda space, outputs: nn.AdaptiveAvgPool1d(outputs), "no trainable parameters"),
        (lambda space, outputs: nn.Linear(9, outputs), "RuntimeError in its forward pass.*float32 tensors"),
        (lambda space, outputs: nn.Linear(space.n, outputs), "AttributeError when it was made"),
        (lambda space, outputs: [nn.Linear(3, outputs)], "made a list"),
        (lambda: nn.Linear(3, 2), "must take 2 positional arguments"),
        (lambda space, outputs: nn.LSTM(3, outputs), "returned a tuple.*state_size"),
        (with_forward(lambda y, x: y.squeeze()), r"shape \(2,\) in place of \(1, 2\)"),
        (with_forward(lambda y, x: y + torch.rand(1)), "other outputs for the same input"),
        (with_forward(lambda y, x: y + x.mul_(2).sum()), "changes its input in place"),
        (with_forward(lambda y, x: y.detach()), "no gradient"),
        (with_forward(lambda y, x: y / 0), "NaN or infinity"),
        (with_forward(lambda y, x, state: y, state_size=4), r"must return \(outputs, state\)"),
        (with_forward(lambda y, x, state: (y, state[None]), state_size=4), "`state_size`"),
        (nn.Linear(3, 2), "not an instance"),
        ("grus", "Did you mean gru"),
        ("cnn", "needs a picture"),
        ("gru,layers=2", "no option 'layers'"),
        (RESIDUAL + ",depth=2", "Its options: width"),
    ],
)
def test_a_module_that_cannot_work_is_refused_before_any_folder(tmp_path, network, message):
    with pytest.raises(erl.InputError, match=message):
        erl.train(tiny(tmp_path / "run", network=network))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"critic_network": lambda space, outputs: nn.Linear(3, 1)}, r"critic .* in place of \(3, 8\)"),
        ({"network": "gru", "mutation": "proximal"}, "cannot vary a network with memory"),
        ({"network": Line, "islands": "es"}, "the plain network"),
        ({"network": "gru", "env": "erl/MemoryPlacement-v0"}, "A graph has its own network"),
        ({"network": "gru", "env": "erl/BitFlip-v0", "learners": "dqn,hindsight_share=0.5"}, "remembers"),
        ({"acting_device": "cpu:0"}, "Only a torch --network"),
        ({"network": Line, "acting_device": "cuda:99"}, "--acting-device cpu"),
        ({"learners": "sac,device=cuda:99"}, "Use device=cpu"),
    ],
)
def test_what_does_not_go_together_is_refused(tmp_path, settings, message):
    with pytest.raises(erl.InputError, match=message):
        erl.train(tiny(tmp_path / "run", **settings))


def test_a_saved_policy_keeps_to_the_code_that_it_was_trained_with(tmp_path):
    source = shutil.copy(ROOT / "examples" / "my_network.py", tmp_path / "net.py")
    run = erl.train(tiny(tmp_path / "run", network=f"{source}:Residual,width=8", frames=200))
    run.policy.save(lone := tmp_path / "lone.safetensors")
    text = source.read_text()
    source.write_text(text.replace("features + self", "features - self"))
    assert erl.evaluate(run.folder)["mean"] == run.test_return
    source.write_text(text.replace("nn.LayerNorm(width), ", ""))
    with pytest.raises(erl.InputError, match="no longer has the parameters"):
        erl.load_policy(lone)
    source.unlink()
    with pytest.raises(erl.InputError, match=r"not there.*network=Net"):
        erl.load_policy(lone)
    assert erl.evaluate(erl.load_policy(lone, network=RESIDUAL))["mean"] == run.test_return
    assert erl.resume(run.folder, frames=300).finished
    tuned = erl.train(tiny(tmp_path / "tuned", init_policy=run.folder, frames=100))
    assert tuned.config.network.endswith("net.py:Residual,width=8")


def test_a_class_that_no_file_names_is_given_again(tmp_path):
    class Local(Line):
        pass

    run = erl.train(tiny(tmp_path, network=Local, frames=200))
    assert erl.evaluate(run.policy)["mean"] == run.test_return
    with pytest.raises(erl.InputError, match=r"Python object <.*Local>.*network=Net"):
        erl.load_policy(tmp_path)
    assert erl.resume(tmp_path, frames=300, network=Local).finished


@pytest.mark.parametrize("name", ["os:system", "builtins:print", "numpy:zeros", "torch:load"])
def test_a_policy_file_calls_nothing_but_a_module(tmp_path, name):
    erl.Evolution(env="Pendulum-v1", network=Line).ask()[0].save(file := tmp_path / "policy.safetensors")
    tree = erl.storage.load(file, "policy")
    tree["network"]["name"] = name
    erl.storage.save(file, "policy", tree)
    with pytest.raises(erl.InputError, match="not plainly a torch module"):
        erl.load_policy(file)


def test_workers_change_no_byte_with_pictures_and_memory_in_the_users_module(tmp_path):
    (source := tmp_path / "net.py").write_text(
        "from portfolio.modules.built_in import Lstm\n\n"
        "class Net(Lstm):\n    def __init__(self, space, outputs):\n"
        "        super().__init__(space, outputs, (8, 8), channels=2)\n"
    )
    settings = {"env": "erl/Catch-v0", "network": f"{source}:Net", "frame_stack": 2, "buffer_size": 100}
    settings |= {"learners": ["dqn", "ppo,steps=30,epochs=1"], "frames": 300, "split": "fixed"}
    erl.train(tiny(tmp_path / "here", **settings))
    erl.train(tiny(tmp_path / "there", **settings | {"frames": 200}))
    erl.resume(tmp_path / "there", frames=300, workers=2)
    assert_same_run(tmp_path / "here", tmp_path / "there")


def test_check_tries_a_network(capsys):
    assert main(["check", "Pendulum-v1", "--network", RESIDUAL]) == 0
    assert "210 weights" in capsys.readouterr().out


def test_with_listed_states_a_table_adopts_a_modules_migrant(tmp_path):
    run = erl.train(tiny(tmp_path, env="FrozenLake-v1", network=Line, frames=300, **UNPROBED))
    assert set(log(tmp_path, "population").species) == {"network", "boltzmann"}
    assert erl.resume(tmp_path, frames=400).finished and run.policy.act(3) in range(4)

"""The malmo backend, against a protocol server."""

import re
import socket
import threading
from contextlib import closing
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from lightning import Callback
from lxml import etree

from pomdp_rl import UserError, load_policy
from pomdp_rl.algorithms import A3C
from pomdp_rl.algorithms.loading import restore_algorithm
from pomdp_rl.callbacks import Evaluation
from pomdp_rl.checkpoints.format import read_checkpoint
from pomdp_rl.envs.minecraft.malmo.mission_init import MissionInit
from pomdp_rl.envs.minecraft.user_mission import user_mission
from pomdp_rl.envs.tasks import Task
from pomdp_rl.evaluation.episodes import play_episodes
from pomdp_rl.networks import Convolutional
from tests.support.malmo_format import faults_of
from tests.support.malmo_server import MalmoServer
from tests.support.paths import MISSIONS, SAMPLES
from tests.support.training import fit, small_dqn
from tests.support.worlds import BOTH_MOVEMENTS, cuboid, own_mission

CLIFF = "pomdp_rl/CliffWalking-v0"
CLIFF_XML = (MISSIONS / "cliff_walking.xml").read_text(encoding="utf-8")
FORWARD, BACK, RIGHT, LEFT = range(4)
SMALL = {"encoder": Convolutional((4,), (4,), (4,))}


@pytest.fixture
def server():
    with MalmoServer() as server:
        yield server


def on(*servers, **more):
    return {"backend": "malmo", "instances": [x.port for x in servers], "ms_per_tick": 1, **more}


def edited_cliff(*pairs):
    text = CLIFF_XML
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    Path("mission.xml").write_text(text, encoding="utf-8")
    return {"id": "pomdp_rl/Mission-v0", "xml": "mission.xml", "size": 60}


def timed_cliff(milliseconds, description):
    last = "<ServerQuitWhenAnyAgentFinishes/>"
    limit = f'<ServerQuitFromTimeUp timeLimitMs="{milliseconds}" description="{description}"/>'
    return edited_cliff((last, limit + last))


@pytest.mark.parametrize(
    "actions",
    [[FORWARD] * 3 + [LEFT, FORWARD, FORWARD], [RIGHT, LEFT, BACK], [RIGHT] * 70],
    ids=["the goal", "lava", "the last command"],
)
def test_an_episode_is_the_simulators_despite_the_lag(actions):
    with (
        MalmoServer() as server,
        gymnasium.make(CLIFF, length=4, **on(server)) as game,
        gymnasium.make(CLIFF, length=4) as simulator,
    ):
        assert np.array_equal(game.reset()[0], simulator.reset()[0])
        for action in actions:
            server.empty_frames = action  # some steps meet none, and some several
            (frame, reward, *flags), expected = game.step(action), simulator.step(action)
            assert (reward, *flags) == (pytest.approx(expected[1]), *expected[2:])
            assert flags[0] or np.array_equal(frame, expected[0])
        assert flags[0]
        assert len(server.commands) == len(actions)
        assert game.metadata["backend"] == "malmo"


def test_a_wide_video_is_squeezed_as_the_simulator_squeezes_it(server):
    task = edited_cliff(("<Width>60", "<Width>120")) | {"size": 24}
    with gymnasium.make(**task, **on(server)) as game, gymnasium.make(**task) as simulator:
        frame, expected = game.reset()[0].astype(int), simulator.reset()[0]
    assert np.abs(frame - expected).mean() < np.abs(frame[::-1] - expected).mean() / 8


@pytest.mark.parametrize(
    ("video", "size", "sent"),
    [
        ("", 61, ("64", "64")),
        ("<VideoProducer><Width>90</Width><Height>45</Height></VideoProducer>", 8, ("92", "46")),
    ],
)
def test_a_videos_width_is_made_to_divide_by_4(server, video, size, sent):
    with own_mission(
        handlers=f"<DiscreteMovementCommands/>{video}", size=size, **on(server)
    ) as game:
        assert game.reset()[0].shape == (size, size, 3)
    message = etree.fromstring(server.inits[0])
    assert (message.findtext(".//{*}Width"), message.findtext(".//{*}Height")) == sent


@pytest.mark.parametrize(
    ("movement", "handler", "command"),
    [("grid", "Discrete", "move 1"), ("held", "Continuous", "turn 1")],
)
def test_of_two_handlers_the_game_is_sent_the_chosen_one(server, movement, handler, command):
    with own_mission(handlers=BOTH_MOVEMENTS, movement=movement, **on(server)) as game:
        game.reset(), game.step(0)
    assert re.findall(r"<(\w+)MovementCommands", server.inits[0]) == [handler]
    assert server.commands == [command]


def test_turning_keeps_up_with_a_faster_pace(server):
    with gymnasium.make(CLIFF, movement="continuous", **on(server, ms_per_tick=5)) as game:
        game.reset()
    assert 'turnSpeedDegs="1800.0' in server.inits[0]  # 180, at ten times the pace


@pytest.mark.skipif(not hasattr(socket, "TCP_QUICKACK"), reason="only Linux has the option")
def test_every_reply_is_acknowledged_at_once(server, monkeypatch):
    class Watched(socket.socket):
        def sendall(self, data):
            super().sendall(data)
            events.append("request")

        def setsockopt(self, *option):
            super().setsockopt(*option)
            if option == (socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1):
                events.append("quick")

    events, connect = [], socket.create_connection
    monkeypatch.setattr(
        socket, "create_connection", lambda *x: Watched(fileno=connect(x[0]).detach())
    )
    with gymnasium.make(CLIFF, **on(server)) as game:
        game.reset(), game.step(FORWARD)
    assert events == ["request", "quick"] * max(len(events) // 2, 1)


def test_it_plays_on_a_system_without_quick_acknowledgements(server, monkeypatch):
    monkeypatch.delattr(socket, "TCP_QUICKACK", raising=False)
    with gymnasium.make(CLIFF, **on(server)) as game:
        game.reset()
        assert game.step(FORWARD)[1] == -0.01


def test_being_busy_after_an_episode_is_no_fault(server, caplog):
    with gymnasium.make(CLIFF, **on(server)) as game:
        game.reset(), game.reset()
    assert len(server.inits) == 2
    assert not caplog.records


def test_a_continuous_command_is_stopped_and_paid_for_once(server):
    with gymnasium.make(CLIFF, movement="continuous", **on(server)) as game:
        game.reset()
        assert [game.step(action)[1] for action in (RIGHT, LEFT)] == [-0.01, -0.01]
    assert server.commands == ["turn 1", "turn 0", "turn -1", "turn 0"]


@pytest.mark.parametrize(
    ("description", "expected"),
    [("", (-0.01, False, True)), ("in_lava", (-1.01, True, False))],
    ids=["free", "with a penalty"],
)
def test_time_runs_out_by_steps_however_long_the_agent_takes(server, description, expected):
    with gymnasium.make(**timed_cliff(600, description), **on(server)) as game:
        game.reset()
        server.let_pass(ticks=20)
        steps = [game.step(RIGHT)[1:] for _ in range(3)]  # 12 ticks are 5 + 5 + 2
    assert steps == [(-0.01, False, False, {})] * 2 + [(*expected, {"is_success": False})]


ON_SAND = '<AgentQuitFromTouchingBlockType><Block type="sand"/></AgentQuitFromTouchingBlockType>'
FOR_SAND = (
    '<RewardForTouchingBlockType><Block type="sand" reward="0.25"/></RewardForTouchingBlockType>'
)
NO_PAY = {"handlers": f"<DiscreteMovementCommands/>{ON_SAND}", "size": 8}


@pytest.mark.parametrize(
    "task",
    [lambda **x: gymnasium.make(CLIFF, **x), partial(own_mission, **NO_PAY)],
    ids=["paying", "unpaid"],
)
def test_an_aborted_mission_is_not_scored(server, caplog, task):
    with task(**on(server)) as game:
        game.reset()
        server.abort()
        assert game.step(RIGHT)[1:] == (0, False, True, {"is_success": False, "is_lost": True})
        game.reset()
        assert game.step(RIGHT)[2:] == (False, False, {})
    assert "aborted the mission" in caplog.text


def test_a_batch_says_which_episode_was_aborted(server):
    with closing(gymnasium.make_vec(CLIFF, 1, **on(server))) as games:
        games.reset()
        server.abort()
        assert games.step([RIGHT])[4]["is_lost"].tolist() == [True]


def test_a_layout_that_the_game_cannot_build_is_drawn_again(server):
    server.unbuildable = 1
    with gymnasium.make("pomdp_rl/Basic-v0", **on(server)) as game:
        game.reset(seed=0)
    assert len({re.search(r'seed="\d+"', text)[0] for text in server.inits}) == 2


@pytest.mark.parametrize(
    ("block", "pay", "expected"),
    [("sand", "", (0, False)), ("sand", FOR_SAND, (0.25, True)), ("lava", "", (0, False))],
    ids=["a block", "a block that another rule pays for", "death"],
)
def test_an_ending_that_pays_nothing_is_no_abort(server, block, pay, expected):
    ahead, handlers = cuboid((0, 226, 1), (0, 226, 1), block), NO_PAY["handlers"] + pay
    with own_mission(ahead, handlers=handlers, size=8, **on(server)) as game:
        game.reset()
        assert game.step(FORWARD)[1:] == (expected[0], True, False, {"is_success": expected[1]})


def test_the_end_of_a_maze_is_a_success_without_pay(server):
    blocks = "".join(
        f'<{role}Block type="stone" fixedToEdge="true"/>'
        for role in ("Start", "End", "Path", "Floor", "Gap")
    )
    maze = (
        '<MazeDecorator><SizeAndPosition width="1" length="3" yOrigin="227"/><Seed>1</Seed>'
        f"<GapProbability>0</GapProbability>{blocks}<AddQuitProducer/></MazeDecorator>"
    )
    with own_mission(server=maze, size=8, **on(server)) as game:
        game.reset()
        assert game.step(FORWARD)[1:] == (0, True, False, {"is_success": True})


@pytest.mark.parametrize(
    ("density", "expected"),
    [("PER_TICK", [5, 5]), ("PER_TICK_ACCUMULATED", [50 + 15, 50 + 65]), ("MISSION_END", [0, 25])],
)
def test_pay_for_time_does_not_make_a_fall_a_success(server, density, expected):
    rule = f'<RewardForTimeTaken initialReward="10" delta="1" density="{density}"/>'
    task = edited_cliff(('<RewardForSendingCommand reward="-0.01"/>', rule))
    with gymnasium.make(**task, **on(server)) as game:
        game.reset()
        steps = [game.step(action) for action in (RIGHT, FORWARD, FORWARD)]
    assert steps[0][1] == expected[0]
    assert steps[2][1:] == (expected[1] - 1, True, False, {"is_success": False})


def test_a_lost_episode_is_not_scored_and_a_resume_may_change_instances(cli, server):
    with MalmoServer() as dead:
        dead.kill()
        few = "--data.num_envs 1 --data.steps_per_round 2 --evaluation.max_episode_steps 2"
        cli(
            f"fit --config arm --total_steps 2 --data.env {CLIFF} {few} --evaluation.episodes 2",
            "--evaluation.videos false --wandb.mode disabled --run_dir run",
            ["--data.env_kwargs", str(on(dead, server, size=8, max_episode_steps=3))],
        )
    resumed = "--ckpt_path run/checkpoints/last.ckpt"
    output = cli(f"fit {resumed} --total_steps 6 --data.env_kwargs.instances {server.port}")
    assert "Run folder: " + str(Path("run").absolute()) in output.out

    def lose_one():
        if not steps:
            server.kill(), server.start()
        steps.append(None)

    agent, steps = restore_algorithm(read_checkpoint("run/checkpoints/last.ckpt")), []
    task = Task("cliff", CLIFF, on(server, size=8, max_episode_steps=3))
    [episode] = play_episodes(agent, task, 1, 0, on_step=lose_one)
    assert episode.total_reward < 0  # the lost one had no step to pay for


def test_a_silent_instance_is_lost_and_a_spare_takes_its_place(server, caplog):
    with MalmoServer() as spare, gymnasium.make(CLIFF, **on(server, spare)) as game:
        first, _ = game.reset()
        game.unwrapped._game._players[0]._session._connection._socket.settimeout(0.05)
        server.is_silent = True
        frame, *outcome = game.step(FORWARD)
        assert outcome == [0, False, True, {"is_success": False, "is_lost": True}]
        assert np.array_equal(frame, first)
        game.reset(), game.reset()
        assert (len(server.inits), len(spare.inits)) == (1, 2)
    assert f"{server.port} is lost" in caplog.text


@pytest.mark.parametrize(
    ("fault", "cause"), [("kill", "refused"), ("busy", "busy"), ("empty_frames", "no frame")]
)
def test_trying_to_start_is_bounded(server, fault, cause):
    server.kill() if fault == "kill" else setattr(server, fault, 10**9)
    game = gymnasium.make(CLIFF, **on(server, start_seconds=0.2))
    with game, pytest.raises(UserError, match=rf"{server.port} started no mission.*{cause}"):
        game.reset()


def test_losing_every_episode_is_an_error(server):
    def lose_one():
        game.reset()
        server.kill()
        server.start()
        return game.step(FORWARD)

    with gymnasium.make(CLIFF, **on(server)) as game:
        assert all(lose_one()[3] for _ in range(4))
        with pytest.raises(UserError, match="5 episodes in a row"):
            lose_one()


def test_losses_between_episodes_that_are_cut_short_are_not_in_a_row(server):
    with gymnasium.make(CLIFF, **on(server)) as game:
        for _ in range(5):
            game.reset(), game.step(RIGHT), game.reset()
            server.abort()
            assert game.step(RIGHT)[4]["is_lost"]


def test_a_batch_gives_each_environment_an_instance(server):
    with (
        MalmoServer() as other,
        closing(gymnasium.make_vec(CLIFF, 2, **on(server, other))) as games,
    ):
        games.reset(seed=0)
        assert games.step([BACK, RIGHT])[1].tolist() == [-1.01, -0.01]
        assert games.step([BACK, RIGHT])[1].tolist() == [0, -0.01]  # the first starts anew
    assert sorted([server.commands, other.commands]) == [["move -1"], ["turn 1"] * 2]


def test_a_seed_chooses_the_layout(server):
    with gymnasium.make("pomdp_rl/Basic-v0", **on(server)) as game:
        frames = [game.reset(seed=seed)[0].tobytes() for seed in (0, 0, 1, 2)]
    assert frames[0] == frames[1]
    assert len({*frames}) > 1


def test_arm_trains_through_every_fault(caplog):
    class Faults(Callback):
        kills = False

        def on_train_epoch_start(self, trainer, _):
            if trainer.current_epoch == 1:
                first.busy, second.empty_frames = 2, 30
                self.kills = True

        def on_episode_end(self, _):
            if self.kills and not hasattr(self, "restart"):
                first.kill(), second.kill()
                self.restart = threading.Timer(0.2, lambda: (first.start(), second.start()))
                self.restart.start()

        def on_train_batch_start(self, trainer, *_):
            assert all(x.game.done for x in (first, second))

    with MalmoServer() as first, MalmoServer() as second:
        evaluation = Evaluation(episodes=3, max_episode_steps=4, videos=False)
        kwargs = on(first, second, size=8, length=2)
        settings = {"env_kwargs": kwargs, "num_envs": 2, "steps_per_round": 8}
        trainer = fit(CLIFF, 120, SMALL, [Faults(), evaluation], **settings)
    clock = trainer.datamodule.clock
    assert clock.rounds > 2
    assert clock.updates >= 8
    assert evaluation.scores[CLIFF]["episodes"] == 3
    assert "refused" in caplog.text
    policy = load_policy("checkpoints/last.ckpt")
    assert policy.act(policy.make_env(backend="simulator").reset()[0]) in range(4)


def test_open_episodes_are_finished_before_a_fit_and_learned_from(server):
    class Watch(Callback):
        def on_train_batch_start(self, trainer, module, batch, _):
            seen.append((trainer.datamodule.clock.env_steps, server.game.done))
            rewards.update(batch["reward"].flatten().round().tolist())

    seen, rewards = [], set()
    task = edited_cliff(('total="70"', 'total="5"')) | {"size": 8, "actions": ["turn"]}
    settings = {"num_envs": 1, "steps_per_round": 2, "updates_per_round": 1, "batch_size": 64}
    model = {**SMALL, "n_step": 1}
    fit(task.pop("id"), 10, model, [Watch()], env_kwargs=task | on(server), **settings)
    assert seen == [(5, True), (10, True)]
    assert rewards == {0, -1}


def test_dqn_lends_its_instance_to_evaluation_and_switches_level(cli, server):
    arguments = "--config simple_dqn_cliff_quick --total_steps 24 --data.steps_per_round 8"
    kwargs = on(server, size=8)
    cli(
        f"fit {arguments} --data.num_envs 1 --model.warmup_steps 2 --model.steps_per_update 2",
        "--model.collect_steps 2 --model.encoder.kernels [4] --wandb.mode disabled --run_dir run",
        "--evaluation.every_steps 16 --evaluation.episodes 1 --evaluation.max_episode_steps 2",
        ["--data.env_kwargs", str(kwargs | {"max_episode_steps": 3})],
        ["--curriculum", "{levels: [{length: 2}, {length: 3}], steps_per_level: 4}"],
    )
    assert '"backend": "malmo"' in Path("run/summary.json").read_text()
    assert len([*Path("run/videos").iterdir()]) == 4


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (dict, {"num_envs": 2}, "as many copies"),
        (small_dqn, {"num_envs": 1, "num_workers": 1}, "one process"),
        (A3C, {"num_envs": 1, "num_workers": 1}, "one process"),
    ],
)
def test_what_instances_cannot_serve_is_refused(server, model, settings, message):
    with pytest.raises(UserError, match=message):
        fit(CLIFF, 8, model(), env_kwargs=on(server), **settings)
    assert not server.inits


@pytest.mark.parametrize("instances", [[], "localhost", "x:99999", [1, "127.0.0.1:1"], 1.5, None])
def test_a_bad_address_is_refused(instances):
    with pytest.raises(UserError, match="instances must"):
        gymnasium.make(CLIFF, backend="malmo", instances=instances)


@pytest.mark.parametrize("movement", ["grid", "held"])
def test_what_is_sent_is_valid_for_malmo(movement):
    sand, limit = cuboid((0, 9, 0), (0, 9, 0), "sand"), '<ServerQuitFromTimeUp timeLimitMs="1"/>'
    own_mission(sand, handlers=BOTH_MOVEMENTS + ON_SAND, server=limit)
    for path in ["mission.xml", *MISSIONS.glob("*.xml"), *SAMPLES.glob("playable/*")]:
        text = MissionInit(user_mission(path, movement), 84, 10).text("experiment", 2**40)
        assert text.startswith("<MissionInit ")
        assert faults_of(etree.fromstring(text)) == [], path


def test_the_makers_client_plays_an_episode_against_the_server(server):
    import malmoenv

    pace = "<ModSettings><MsPerTick>1</MsPerTick></ModSettings><ServerSection>"
    xml = CLIFF_XML.replace("<ServerSection>", pace)
    client = malmoenv.make()
    xml = xml.replace("<VideoProducer>", '<VideoProducer want_depth="false">')
    client.init(xml, server.port, "127.0.0.1", reshape=True)
    client.reset()
    with gymnasium.make(CLIFF) as simulator:
        start = simulator.reset()[0]
    assert np.array_equal(client.render(), start)
    back, total, done = client.action_space.actions.index("move -1"), 0, False
    assert np.array_equal(np.flipud(client.step(back)[0]), start)  # a step behind
    while not done:
        _, reward, done, _ = client.step(back)
        total += reward
    client.close()
    assert total == pytest.approx(-1.01)

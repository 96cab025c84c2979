"""Agents on disk: `agent.zip` is Stable-Baselines3's own archive with one more member, `agent.json`.

SB3's loader unpickles parts of its archive, which can run any code. Ours rebuilds the network from `agent.json` and
reads only the weights.
"""

import copy
import json
import os
import pickle
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Discrete
from pydantic import ValidationError
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.dqn.policies import DQNPolicy

from bsbandit_env.policies.agents.lstm import LSTMPolicy
from bsbandit_env.policies.agents.manifest import FORMAT_VERSION, Manifest, describe_problem, fit_to
from bsbandit_env.policies.agents.recurrent import GRUPolicy
from bsbandit_env.policies.saved_agent import Standardise
from bsbandit_env.problems.problem import Problem, ProblemLike
from bsbandit_env.simulation.observations import Observer

FILE = "agent.zip"

_MANIFEST = "agent.json"
_NETWORKS = (ActorCriticPolicy, RecurrentActorCriticPolicy, DQNPolicy, GRUPolicy, LSTMPolicy)
_ACTIVATIONS = (torch.nn.Tanh, torch.nn.ReLU, torch.nn.LeakyReLU, torch.nn.ELU, torch.nn.GELU, torch.nn.SiLU)
_CLASSES: dict[str, Any] = {kind.__name__: kind for kind in (*_NETWORKS, *_ACTIVATIONS, Standardise, FlattenExtractor)}
_CLASS_OPTIONS = ("activation_fn", "features_extractor_class")
# SB3 would store its latest episodes. Drawn from a posterior, those repeat the times of real patients.
_LATEST_EPISODES = ("_last_obs", "_last_original_obs", "ep_info_buffer")
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    json.JSONDecodeError,
    UnicodeDecodeError,
    ValidationError,
    pickle.UnpicklingError,
    EOFError,
    KeyError,
    TypeError,
    RuntimeError,
)


class Saved(NamedTuple):
    """What an archive gives: a network, and the rest as `Agent` names it."""

    network: BasePolicy
    problem: Problem
    observation: str
    scale: float | None
    shaped: bool | None
    trained_on: str | None


def _class_name(kind: Any) -> str:
    if kind not in _CLASSES.values():
        raise ValueError(
            f"the model uses {kind!r:.80}, which a saved agent cannot name; save the model with its own library, and "
            "wrap it in Agent after loading"
        )
    return str(kind.__name__)


def _on_raw_observations(model: BaseAlgorithm) -> BaseAlgorithm:
    """The model, or a copy of it in which a first layer does the work of its `VecNormalize`."""
    normaliser: Any = model.get_vec_normalize_env()
    if normaliser is None or not normaliser.norm_obs:
        return model
    if model.policy_kwargs.get("features_extractor_class", FlattenExtractor) is not FlattenExtractor:
        raise ValueError(
            "a saved agent cannot hold both a VecNormalize and a features extractor; save the model and its "
            "VecNormalize with SB3"
        )
    statistics = {
        "centre": normaliser.obs_rms.mean.tolist(),
        "spread": np.sqrt(normaliser.obs_rms.var + normaliser.epsilon).tolist(),
        "limit": float(normaliser.clip_obs),
    }
    first_layer = {"features_extractor_class": Standardise, "features_extractor_kwargs": statistics}
    folded = copy.copy(model)
    folded.policy_kwargs = model.policy_kwargs | first_layer
    return folded


def write(path: Path, model: Any, observer: Observer, shaped: bool | None) -> None:
    """Save a Stable-Baselines3 algorithm, with the problem, the observations and the rewards that it was trained on.

    Raises:
        ValueError: The model is of another library or has custom layers, or the problem has no dict.
    """
    if not isinstance(model, BaseAlgorithm):
        raise ValueError(f"only a Stable-Baselines3 algorithm can be saved, and this is a {type(model).__name__}")
    model = _on_raw_observations(model)
    manifest = Manifest(
        **describe_problem(observer.problem),
        observation=observer.mode,
        scale=observer.scale,
        shaped=shaped,
        algorithm=type(model).__name__,
        steps=model.num_timesteps,
        network=_class_name(type(model.policy)),
        options={key: value for key, value in model.policy_kwargs.items() if not key.startswith("optimizer")},
    )
    text = json.dumps(dict(manifest), default=_class_name)
    model.save(path, exclude=_LATEST_EPISODES)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(_MANIFEST, text)


def is_saved_agent(path: Path) -> bool:
    """Whether a file is an archive that `write` made."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _MANIFEST in archive.namelist()
    except zipfile.BadZipFile:
        return False


def read(directory: str | os.PathLike[str], wanted: "ProblemLike | None", transfer: bool = False) -> Saved:
    """Load an archive of any version, from its folder or its own path. No code is run and no other file is opened.

    Raises:
        ValueError: The archive is missing, damaged or newer than this release, or does not fit the `wanted` problem.
    """
    path = Path(directory) if Path(directory).is_file() else Path(directory) / FILE
    if not path.is_file():
        raise ValueError(f"there is no {FILE} in {directory}; give a folder that bsbandit train or save_agent wrote")
    given = None if wanted is None else Problem.load(wanted)
    trained_on = None
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = _parse(archive.read(_MANIFEST), path)
            with archive.open("policy.pth") as file:
                weights = torch.load(file, map_location="cpu", weights_only=True)
        observer, trained_on = fit_to(manifest, given, transfer, path)
        network = _untrained(manifest, observer)
        network.load_state_dict(weights)
    except _DAMAGE as error:
        if trained_on:
            raise ValueError(
                f"the agent in {path} cannot be transferred: its network does not fit this problem's arms and "
                "observations; train an agent on this one"
            ) from None
        raise ValueError(
            f"{path} is damaged or is not a saved agent ({error!r:.120}); for a model that SB3 saved, load it with SB3 "
            "and wrap it in Agent"
        ) from None
    return Saved(network, observer.problem, observer.mode, observer.scale, manifest.shaped, trained_on)


def _parse(text: bytes, path: Path) -> Manifest:
    members = json.loads(text)
    if members["version"] not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{path} has format version {members['version']!r:.20}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade bsbandit-env"
        )
    return Manifest.model_validate(members)


def _untrained(manifest: Manifest, observer: Observer) -> BasePolicy:
    options = {key: _CLASSES[value] if key in _CLASS_OPTIONS else value for key, value in manifest.options.items()}
    actions = Discrete(observer.problem.n_arms)
    # Building a network draws its first weights, which must not move the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        network: BasePolicy = _CLASSES[manifest.network](observer.space, actions, lambda _: 0.0, **options)
    return network

import pytest
import torch
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy

from bsbandit_env.policies.agents.lstm import LSTMPolicy


@pytest.mark.parametrize("later", [False, True], ids=["starts at the first step", "and at a later one"])
def test_it_gives_what_sb3_contrib_does_with_one_call(later):
    torch.manual_seed(0)
    lstm = torch.nn.LSTM(3, 4, num_layers=2)
    calls = []
    lstm.register_forward_hook(lambda *_: calls.append(1))
    starts = torch.zeros(5, 6)
    starts[::2, 0] = 1
    starts[1, 3] = later
    arguments = torch.randn(30, 3), (torch.randn(2, 5, 4), torch.randn(2, 5, 4)), starts.flatten(), lstm
    ours = LSTMPolicy._process_sequence(*arguments)
    assert len(calls) == (6 if later else 1)
    torch.testing.assert_close(ours, RecurrentActorCriticPolicy._process_sequence(*arguments))

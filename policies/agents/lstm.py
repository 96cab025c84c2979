"""sb3-contrib's LSTM network, made quick on long episodes. Saved agents hold this module's path, so it must stay."""

from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from torch import Tensor, nn, zeros_like


class LSTMPolicy(RecurrentActorCriticPolicy):
    """`MlpLstmPolicy`, with the same arguments, weights and outputs.

    sb3-contrib calls its LSTM once a step, from Python, if an episode starts anywhere in a minibatch. Its buffer cuts
    the sequences where episodes start, so it is enough to clear those memories first and then make one call.
    """

    @staticmethod
    def _process_sequence(
        features: Tensor, lstm_states: tuple[Tensor, Tensor], episode_starts: Tensor, lstm: nn.LSTM
    ) -> tuple[Tensor, Tensor]:
        hidden, cell = lstm_states
        starts = episode_starts.reshape(hidden.shape[1], -1)
        goes_on = 1 - starts[None, :, :1]
        later_starts = zeros_like(starts)
        later_starts[:, 1:] = starts[:, 1:]
        cleared = (goes_on * hidden, goes_on * cell)
        return RecurrentActorCriticPolicy._process_sequence(features, cleared, later_starts.flatten(), lstm)

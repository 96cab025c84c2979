"""The Gymnasium envs. Make them with `gymnasium.make` and `gymnasium.make_vec`."""

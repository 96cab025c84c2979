"""Train PPO in a loop of your own, follow its gap to the optimum, and see where it errs. Needs the `rl` extra."""

from stable_baselines3 import PPO

from bsbandit_env import Problem
from bsbandit_env.benchmarks.rl import BanditVecEnv, GapCallback, diagnose, score
from bsbandit_env.policies import Agent, Myopic

problem = Problem.named("trial", horizon=8)
env = BanditVecEnv(problem, num_envs=256, shaped=True)
model = PPO(
    "MlpPolicy", env, gamma=1.0, gae_lambda=0.5, n_steps=8, batch_size=512, n_epochs=4, learning_rate=3e-3, seed=0
)
model.learn(60_000, GapCallback(every=20_000, verbose=1))

agent = Agent(model, problem)
print("PPO's gap:", score(problem, agent))
print("myopic's gap:", score(problem, Myopic(problem)))

errors = diagnose(problem, agent, episodes=20_000)
print(errors.steps, errors.break_evens, sep="\n\n")

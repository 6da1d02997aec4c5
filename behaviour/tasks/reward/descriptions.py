"""The names of the reward task's measures, and what each means."""

_DETECTION = {
    "trials": "Trials, omitted ones included",
    "choices": "Trials with a response",
    "omissions": "Trials with no response",
    "proportion_omitted": "Omissions / trials",
    "log_b": "Response bias toward the rich stimulus (log b)",
    "log_d": "Discriminability (log d)",
    "proportion_correct": "Correct responses / responses",
    "proportion_correct_rich": "Accuracy when the rich stimulus is shown",
    "proportion_correct_lean": "Accuracy when the lean stimulus is shown",
    "proportion_rich": "Rich responses / responses",
    "rewards": "Rewarded trials",
    "rewards_rich": "Rewards on rich trials",
    "rewards_lean": "Rewards on lean trials",
    "reward_ratio": "Rich rewards / lean rewards",
    "response_time": "Median time to respond (s)",
    "response_time_rich": "Median time to respond to the rich stimulus (s)",
    "response_time_lean": "Median time to respond to the lean stimulus (s)",
    "response_time_correct": "Median time to make a correct response (s)",
    "response_time_incorrect": "Median time to make an incorrect response (s)",
}
COMPRESSION = {
    "policy_complexity": "Mutual information of stimulus and response, posterior mean (bits)",
    "policy_complexity_plug_in": "Mutual information of the observed frequencies (bits)",
    "reward_rate": "Rewards / responses",
    "frontier_reward": "The highest reward rate possible at that policy complexity",
    "inefficiency": "Frontier reward less the reward rate",
    "expected_inefficiency": "Inefficiency without the luck of the reward draws",
}
MEASURES = _DETECTION | COMPRESSION

# Of the arcsine-transformed share of rich responses after a correct trial.
EFFECTS = {
    "overall": "The mean of the four cells",
    "by_preceding": "After a rich trial, less after a lean one",
    "by_stimulus": "With the rich stimulus shown, less with the lean one",
    "by_both": "The effect of the stimulus after a rich trial, less after a lean one",
    "after_rich": "The mean after a rich trial",
    "after_lean": "The mean after a lean trial",
}

"""Q-learners (Zühlsdorff 2022, section 2.1.1), and the baseline that learns nothing."""

from behaviour.models.model import Model, Record, Rule, State
from behaviour.models.parameters import (
    ALPHA,
    ALPHA_FORGET,
    ALPHA_NONREWARD,
    ALPHA_REWARD,
    AVERSION_SENSITIVITY,
    KAPPA,
    REWARD_SENSITIVITY,
    SIDE_BIAS,
)


def learn(p: Record, state: State, trial: Record) -> None:
    """The value of the chosen side moves toward the outcome."""
    alpha = p.alpha_reward if trial.reward > 0 else p.alpha_nonreward
    state[trial.choice] += alpha * (trial.reward - state[trial.choice])


def learn_and_forget(p: Record, state: State, trial: Record) -> None:
    """Ito and Doya (2009): the chosen value moves toward μ₁ or −μ₂, and the other decays.

    Q is kept in two parts, Q = μ₁ · state[side] + μ₂ · state[2 + side], so that the
    sensitivities are weights.
    """
    for side in range(2):
        if side == trial.choice:
            state[side] += p.alpha * (trial.reward - state[side])
            state[2 + side] += p.alpha * (trial.reward - 1 - state[2 + side])
        else:
            state[side] *= 1 - p.alpha_forget
            state[2 + side] *= 1 - p.alpha_forget


Q_LEARNING = Rule(learn, reads=("alpha_reward", "alpha_nonreward"))
FORGETTING = Rule(learn_and_forget, reads=("alpha", "alpha_forget"), size=4)

ONE_RATE = {"alpha_reward": "alpha", "alpha_nonreward": "alpha"}
SENSITIVITIES = (REWARD_SENSITIVITY, AVERSION_SENSITIVITY)

QL2 = Model("ql2", Q_LEARNING, (ALPHA,), terms=(), shared=ONE_RATE)
QL3 = Model("ql3", Q_LEARNING, (ALPHA,), shared=ONE_RATE)
QL4 = Model("ql4", Q_LEARNING, (ALPHA_REWARD, ALPHA_NONREWARD))
QL_FORGETTING = Model(
    "ql-forgetting", FORGETTING, (ALPHA,), SENSITIVITIES, (), shared={"alpha_forget": "alpha"}
)
QL_DIFFERENTIAL_FORGETTING = Model(
    "ql-differential-forgetting", FORGETTING, (ALPHA, ALPHA_FORGET), SENSITIVITIES, ()
)
NO_LEARNING = Model(
    "no-learning",
    Q_LEARNING,
    (),
    terms=(KAPPA, SIDE_BIAS),
    fixed={"alpha_reward": 0.0, "alpha_nonreward": 0.0, "beta": 1.0},
)

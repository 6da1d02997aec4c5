"""Turns a model's rule into machine code that the shared kernels call by its address."""

import inspect
import math
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.core.errors import NumbaError
from numba.extending import intrinsic, register_jitable

from behaviour.errors import InputError
from behaviour.fitting.kernels.jit import OPTIONS, SOURCES, digest
from behaviour.models.model import Rule
from behaviour.models.trial import LEFT, RIGHT, STIMULUS_FIELDS, TRIAL

_SIGNATURE = types.void(*[types.voidptr] * 5, *[types.intp] * 5)


@cache
def compile_rule(rule: Rule, n_values: int) -> Any:
    """The compiled loop over trials for a rule whose state opens with `n_values` pairs."""
    _rehearse(rule)
    learn, start, look = _jitable(rule.learn), _jitable(rule.start), _jitable(rule.look)
    inputs = np.dtype([(name, "f8") for name in rule.inputs])
    size, takes_missing_reward = rule.size, rule.takes_missing_reward
    carried = size if rule.carried is None else rule.carried

    def run(p_at, before_at, state_at, trials_at, design_at, lanes, rows, n_trials, first, last):  # type: ignore[no-untyped-def]
        # Each lane is a learner with its own parameters. They go through the trials side by
        # side, so the processor works on one while it waits for another.
        p, before = carray(p_at, lanes, inputs), carray(before_at, lanes, inputs)
        state = carray(state_at, (lanes, 2, size), np.float64)
        trials = carray(trials_at, n_trials, TRIAL)
        design = carray(design_at, (lanes, rows, n_trials), np.float64)
        for t in range(max(first, 0), last):
            trial = trials[t]
            sign = trial.sign
            teaches = t > 0 and (takes_missing_reward or not math.isnan(trials[t - 1].reward))
            # This is nearly every trial, so it has its own loop.
            if teaches and t > first and not trial.starts_session:
                for lane in range(lanes):
                    learn(p[lane], state[lane, 0], trials[t - 1])
                    look(p[lane], state[lane, 0], trial)
                    _compare(state[lane, 0], n_values, sign, design[lane], t)
                continue
            for lane in range(lanes):
                now, fresh = state[lane, 0], state[lane, 1]
                if teaches:
                    learn(p[lane] if t > first else before[lane], now, trials[t - 1])
                if t == 0 or trial.starts_session:
                    for i in range(size):
                        fresh[i] = 0.0
                    start(p[lane], fresh)
                    kept = carried if t > 0 and not trial.starts_animal else 0
                    for i in range(size):
                        gained = now[i] - fresh[i] if i < kept else 0.0
                        now[i] = fresh[i] + p[lane].carry_over * gained
                look(p[lane], now, trial)
                _compare(now, n_values, sign, design[lane], t)

    files = [Path(inspect.getfile(function)) for function in (learn, start, look)]
    on_disk = all(file.is_file() for file in files)  # a rule typed at a prompt is not cached
    if on_disk:
        # A cache file for each rule, or two processes that compile at once could swap their code.
        names = [function.__qualname__ for function in (learn, start, look)]
        identity = repr(
            (names, inputs, size, carried, n_values, takes_missing_reward, rule.files_digest)
        )
        contents = [identity.encode(), *(file.read_bytes() for file in files)]
        run.__qualname__ += f"_{SOURCES}_{digest(contents)}"
    try:
        return numba.cfunc(_SIGNATURE, cache=on_disk, **OPTIONS)(run)
    except NumbaError as error:
        raise InputError(f"The rule {learn.__name__} cannot be compiled: {error}") from None


@register_jitable(forceinline=True, **OPTIONS)
def _compare(state: Any, n_values: int, sign: float, design: Any, t: int) -> None:
    for k in range(n_values):
        design[k, t] = sign * (state[2 * k] - state[2 * k + 1])


def _rehearse(rule: Rule) -> None:
    """Try a rule as plain Python, where a slip raises. Compiled, it could overwrite memory."""
    p = np.ones(1, [(name, "f8") for name in rule.inputs]).view(np.recarray)[0]
    trials = np.zeros(4, TRIAL).view(np.recarray)
    trials.choice, trials.reward = [LEFT, LEFT, RIGHT, RIGHT], [0, 1, 0, 1]
    for first, name in enumerate(STIMULUS_FIELDS):
        # Only the stimuli that a rule needs are numbered from 0.
        trials[name][first::2] = rule.stimuli - 1 if name in rule.needs else 2**30
    state = np.zeros(rule.size)
    try:
        with np.errstate(all="ignore"):
            rule.start(p, state)
            for trial in trials:
                rule.look(p, state, trial)
                rule.learn(p, state, trial)
    except Exception as error:
        raise InputError(
            f"The rule {rule.learn.__name__} fails with {type(error).__name__}: {error}. "
            "Check that `reads` names its parameters, that `needs` names the stimuli that it "
            "reads, and that `size` covers its state."
        ) from None


@cache
def _jitable(function: Any) -> Any:
    return register_jitable(forceinline=True, **OPTIONS)(function)


def _advance(_, address, p, before, state, trials, design, lanes, first, last):  # type: ignore[no-untyped-def]
    """Bring `lanes` learners up to each choice from trial `first` to just before `last`.

    `p` is (lanes, inputs) and `state` (lanes, 2, size). The leading rows of `design`, which is
    (lanes, weights, trials), receive each pair's value of the chosen side less the other's.
    The trial just before `first` is learned from with the parameters `before`, which are `p`
    unless the condition changes there.
    """
    signature = types.void(types.intp, p, before, state, trials, design, *[types.intp] * 3)

    def generate(context, builder, signature, arguments):  # type: ignore[no-untyped-def]
        arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[1:6], arguments[1:6], strict=True)
        ]
        pointer = context.get_value_type(types.voidptr)
        shape = [builder.extract_value(arrays[4].shape, axis) for axis in (1, 2)]
        values = [builder.bitcast(array.data, pointer) for array in arrays]
        values += [arguments[6], *shape, *arguments[7:]]
        function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(arguments[0], function.as_pointer()), values)
        return context.get_dummy_value()

    return signature, generate


advance: Any = intrinsic(_advance)

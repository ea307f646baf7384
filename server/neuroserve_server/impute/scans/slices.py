"""Missing slices, by a network that learns how this scan's known slices follow from theirs."""

from dataclasses import dataclass

import numpy as np

from neuroserve_server.impute.rows import Flags, Floats
from neuroserve_server.impute.scans.perceptron import Perceptron
from neuroserve_server.impute.scans.surroundings import FEATURES, VIEWS, Surroundings
from neuroserve_server.impute.scans.verdict import Check, Verdict, judge

_MOST_LESSONS = 80
_MOST_PIXELS = 200_000
_FEWEST_PIXELS = 2000
_TEST_EVERY = 5
_BATCH = 256
_EPOCHS = 5
_VIEWS_AVERAGED = 4
_PIXELS_AT_ONCE = 4096


@dataclass(frozen=True)
class _Task:
    """A slice, and how far away the known ones on each side are."""

    frame: int
    index: int
    back: int
    ahead: int


def refine_slices(stacks: Floats, missing: Flags, check: Check) -> Verdict:
    """In place. `stacks` is (frame, slice, row, column), with straight lines in the gaps."""
    random = np.random.default_rng(0)
    tasks = _tasks(missing)
    lessons = _lessons(tasks, missing, random)
    low, high = np.percentile(stacks[..., ::4, ::4], (0.2, 99.8))
    if len(lessons) < 2 or low == high:
        return Verdict()
    low, span = np.float32(low), np.float32(high - low)

    def around(task: _Task) -> Surroundings:
        check()
        before, after = task.index - task.back, task.index + task.ahead
        known = np.flatnonzero(~missing[task.frame])
        outer = known.take(known.searchsorted([before, after]) + np.array([-1, 1]), mode="clip")
        slices = (stacks[task.frame, [before, after, *outer]] - low) / span
        return Surroundings.of(slices.astype(np.float32), task.back, task.ahead)

    features, wanted = [], []
    for task in lessons:
        seen = around(task)
        pixels = random.permutation(seen.pixels)[: _MOST_PIXELS // len(lessons)]
        features.append(seen.features(pixels))
        wanted.append(((stacks[task.frame, task.index] - low) / span - seen.line).take(pixels))
    indices = np.array([task.index for task in lessons])
    is_test = np.isin(indices, np.unique(indices)[1::_TEST_EVERY])
    if sum(map(len, wanted)) < _FEWEST_PIXELS or not is_test.any():
        return Verdict()
    model = _Model(features, wanted, random, check)
    model.fit(~is_test, 0.75, pace=1)
    tests = [lessons[number] for number in np.flatnonzero(is_test)[:: 1 + is_test.sum() // 8]]
    outcomes = [
        (seen.line + model.correction(seen), seen.line, (stacks[t.frame, t.index] - low) / span)
        for t, seen in zip(tests, map(around, tests), strict=True)
    ]
    verdict = judge(*(span * np.array(outcomes).reshape(len(tests), 3, -1).swapaxes(0, 1)))
    if verdict.share:
        model.fit(np.ones_like(is_test), 0.25, pace=0.3)
        for task in tasks:
            stacks[task.frame, task.index] += verdict.share * span * model.correction(around(task))
    return verdict


def _tasks(missing: Flags) -> list[_Task]:
    """A slice beyond the first or last known one has nothing to lie between."""
    tasks = []
    for frame, index in np.argwhere(missing).tolist():
        back, ahead = ~missing[frame, index::-1], ~missing[frame, index:]
        if back.any() and ahead.any():
            tasks.append(_Task(frame, index, int(back.argmax()), int(ahead.argmax())))
    return tasks


def _lessons(tasks: list[_Task], missing: Flags, random: np.random.Generator) -> list[_Task]:
    """Known slices with known ones as far away as a gap's, or failing that, further."""
    count = missing.shape[1]
    known = np.pad(~missing, ((0, 0), (4 * count, 4 * count)))
    shapes = [(task.back, task.ahead) for task in tasks]
    lessons: list[_Task] = []
    for back, ahead in dict.fromkeys(shapes):
        for far in ((back, ahead), (back + ahead,) * 2):
            sides = np.roll(known, far[0], axis=1) & np.roll(known, -far[1], axis=1)
            found = np.argwhere((known & sides)[:, 4 * count : 5 * count])
            if len(found):
                wanted = -(-_MOST_LESSONS * shapes.count((back, ahead)) // len(shapes))
                chosen = random.permutation(found)[:wanted].tolist()
                lessons += [_Task(frame, index, *far) for frame, index in chosen]
                break
    return lessons


class _Model:
    def __init__(
        self,
        features: list[Floats],
        wanted: list[Floats],
        random: np.random.Generator,
        check: Check,
    ) -> None:
        self._lesson = np.repeat(np.arange(len(wanted)), [len(part) for part in wanted])
        self._features, self._wanted = np.vstack(features), np.hstack(wanted)
        self._gain = np.float32(1 / (self._features[::16].std() or 1))
        self._unit = np.float32(self._wanted.std() or 1)
        self._network = Perceptron(FEATURES, random)
        self._random, self._check = random, check

    def fit(self, lessons: Flags, effort: float, pace: float) -> None:
        pixels = np.flatnonzero(lessons[self._lesson])

        def batch() -> tuple[Floats, Floats]:
            self._check()
            chosen = pixels[self._random.integers(len(pixels), size=_BATCH)]
            view = VIEWS[self._random.integers(len(VIEWS))]
            features = self._features[chosen].take(view, axis=1)
            return features * self._gain, self._wanted[chosen] / self._unit

        self._network.fit(batch, round(effort * _EPOCHS * len(pixels) / _BATCH), pace)

    def correction(self, seen: Surroundings) -> Floats:
        """What to add to the straight line."""
        correction = np.zeros(seen.line.size, np.float32)
        for start in range(0, len(seen.pixels), _PIXELS_AT_ONCE):
            pixels = seen.pixels[start : start + _PIXELS_AT_ONCE]
            features = seen.features(pixels) * self._gain
            views = (features.take(view, axis=1) for view in VIEWS[:_VIEWS_AVERAGED])
            correction[pixels] = self._unit * np.mean(list(map(self._network, views)), axis=0)
        return correction.reshape(seen.line.shape)

"""Try the dumps and loads where a crash or a hang can't hurt, before doing them for real."""

from collections.abc import Callable
from typing import Final

from .._attempt import attempt
from .._guard import threads
from .._guard.child import can_fork, run_in_child
from .._guard.ending import START, Death, Message, Send
from .._serializers.base import Serializer
from .._snapshot.walk import Camera
from .._use import probes
from .outcome import Outcome
from .remote import rehearse_load
from .trial import Trial, fail_at

_PHASE: Final = "phase"
_DAMAGED: Final = "damaged"
_HOST_DEVICES: Final = frozenset({"cpu", "meta"})


def survives_reading(obj: object, camera: Camera, timeout: float) -> bool:
    """Whether native code that nobody has vetted can be asked for its state."""

    def work(send: Send) -> None:
        send((START, None))
        attempt(camera.take, obj)

    return not can_fork() or run_in_child(work, timeout, lambda _: None) is None


class Rehearsal:
    def __init__(self, trial: Trial, serializers: list[Serializer]) -> None:
        self.trial, self.serializers = trial, serializers
        self.timeout = trial.options.timeout
        # A forked child can't touch a device's memory, so it can't read the tensors.
        self.on_host = trial.record.devices <= _HOST_DEVICES
        self.settled: dict[str, Outcome] = {}
        # Under `new_process`, the copy that the call returns is still loaded here.
        self.unloadable: dict[str, Outcome] = {}
        self.need_a_thread = set() if can_fork() else {s.name for s in serializers}
        self.damages_original = False
        self.locks = trial.search.locks
        self.at: tuple[str | None, str] = (None, "dump")

    def run(self, perform: Callable[[Serializer], Outcome]) -> None:
        """Settle the serializers that must not run in the test's process."""
        waiting = list(self.serializers) if can_fork() else []
        try:
            while waiting:
                waiting = self._in_child(waiting)
        except OSError:  # no process or memory left for a fork
            self.need_a_thread.update(serializer.name for serializer in waiting)
        self.trial.predicts_crashes = bool(self.need_a_thread) or not self.on_host
        if self.damages_original:
            # Each gets the undamaged original, and the test's own object stays whole.
            for serializer in self.serializers:
                if serializer.name not in self.settled.keys() | self.need_a_thread:
                    self._settle_if_damaging(serializer, perform)

    def verdict(self, serializer: Serializer) -> Outcome | None:
        if serializer.name in self.need_a_thread:
            self._in_thread(serializer)
        return self.settled.get(serializer.name)

    def _in_child(self, waiting: list[Serializer]) -> list[Serializer]:
        """Returns those that are left for another child."""
        impatient = not self.locks.searched and threads.others_are_running()
        timeout = min(self.timeout, threads.PATIENCE_SECONDS) if impatient else self.timeout
        self.at = waiting[0].name, "dump"
        death = run_in_child(
            lambda send: self._rehearse(waiting, send), timeout, self._receive, self.locks.current()
        )
        name, phase = self.at
        if death is None or name is None:
            return []
        index = [serializer.name for serializer in waiting].index(name)
        if death.kind == "timeout" and impatient:
            if threads.was_waiting_for_a_thread(death):
                self.need_a_thread.update(serializer.name for serializer in waiting[index:])
                return []
            self.locks.search()
            return waiting[index:]
        self._settle(waiting[index], phase, death)
        return waiting[index + 1 :]

    def _receive(self, message: Message) -> None:
        if message[0] == _DAMAGED:
            self.damages_original = True
        else:
            self.at = message[1], message[2] if message[0] == _PHASE else "dump"

    def _rehearse(self, waiting: list[Serializer], send: Send) -> None:
        """Runs in the child. Exceptions don't matter here: the real run meets them again."""
        trial = self.trial
        prints = self.on_host and trial.options.probe and probes.prints_root(trial.record)
        for serializer in waiting:
            send((START, serializer.name))
            data, error = attempt(serializer.dumps, trial.obj)
            if error is not None:
                continue
            send((_PHASE, serializer.name, "load"))
            copy, error = attempt(serializer.loads, data)
            # A copy can be a dead shell, whose native code crashes when it is read.
            if error is None and trial.camera.is_safe and self.on_host:
                attempt(trial.camera.take, copy)
            if error is None and prints and self._loads_here(serializer):
                send((_PHASE, serializer.name, "printing the copy"))
                attempt(repr, copy)
            del data, copy
        send((START, None))
        if (
            self.on_host
            and (damage := attempt(trial.damage)[0])
            and damage.counts.keys() & {None, "grad"}
        ):
            send((_DAMAGED,))

    def _loads_here(self, serializer: Serializer) -> bool:
        options = self.trial.options
        return not options.new_process or serializer.local or serializer.name in options.raises

    def _settle(self, serializer: Serializer, phase: str, death: Death) -> None:
        search = self.trial.search
        if death.kind == "timeout":  # looking for the part would take as long again
            culprit = search.root()
        elif phase == "dump":
            culprit = search.dump_crash(serializer)
        elif phase == "load":
            culprit = search.rebuilt_part(serializer, search.load_crash(serializer))
        else:
            culprit = search.root()
        outcome = Outcome(serializer.name)
        fail_at(outcome, death.kind, culprit, death.describe(phase))
        is_final = phase == "dump" or self._loads_here(serializer)
        (self.settled if is_final else self.unloadable)[serializer.name] = outcome

    def _settle_if_damaging(
        self, serializer: Serializer, perform: Callable[[Serializer], Outcome]
    ) -> None:
        def work(send: Send) -> None:
            send((START, serializer.name))
            send((_DAMAGED, perform(serializer).as_plain_data()))

        def receive(message: Message) -> None:
            if message[0] == _DAMAGED and message[1].changed_original:
                self.settled[serializer.name] = message[1]

        self.locks.search()
        run_in_child(work, self.timeout, receive, self.locks.found)

    def _in_thread(self, serializer: Serializer) -> None:
        trial, dumped = self.trial, []

        def dump() -> None:
            data, error = trial.attempt(serializer.dumps, trial.obj)
            dumped.extend([data] if error is None else [])

        hung = Death.of(None, self.timeout)
        if not threads.finishes_in_a_thread(dump, self.timeout):
            self._settle(serializer, "dump", hung)
        elif dumped and self._loads_here(serializer) and not serializer.local:
            # Unlike the object, its bytes can go to another interpreter.
            found = rehearse_load(trial, serializer, dumped[0])
            if found is not None:
                self.settled[serializer.name] = found

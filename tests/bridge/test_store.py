import sqlite3
import stat
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, consumes, invariant, multiple, rule

from hopspec_gateway.bridge.history import History, call_entry, canonical
from hopspec_gateway.bridge.identity import Scope
from hopspec_gateway.bridge.limits import Limits
from hopspec_gateway.bridge.store import Store
from hopspec_gateway.errors import Refusal
from hopspec_wire.items import function_call, input_message, new_id, tool_output

MINE = Scope("ci", "primary", "thread:1")
OTHERS = [MINE._replace(key="other"), MINE._replace(channel="other"), MINE._replace(conversation="thread:2")]


def issue(store, count=1, scope=MINE, lease="none"):
    calls = [function_call("run", {"word": "secret-argument"}, call_id=new_id("call")) for _ in range(count)]
    store.commit(
        scope, lease, new_id("resp"), {call["call_id"]: canonical(call_entry(call)) for call in calls}
    )
    return calls


def answered(calls, *after, result="secret-result"):
    return History({"input": [*calls, *(tool_output(call, result) for call in calls), *after]}, Limits())


def refusal(store, history, scope=MINE):
    with pytest.raises(Refusal) as caught:
        store.reserve(scope, history, "refused")
    return caught.value.code


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def opened(tmp_path, clock):
    stores = []

    def open_store(serving=True, **limits):
        stores.append(Store(tmp_path / "state" / "calls", Limits(**limits), serving=serving, clock=clock))
        return stores[-1]

    yield open_store
    for store in stores:
        store.close()


def test_the_files_are_private_and_hold_no_content(opened, tmp_path):
    store = opened()
    store.reserve(MINE, answered(issue(store)), "a")
    files = list((tmp_path / "state").iterdir())
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    assert not any(word in path.read_bytes() for path in files for word in (b"secret-", b"thread:1"))


def test_a_reservation_is_all_or_nothing(opened):
    store = opened()
    calls = issue(store, 2)
    assert refusal(store, answered(calls[:1])) == "missing_tool_result"
    assert store.reserve(MINE, answered(calls), "a") == 2


def test_a_fork_keeps_finished_calls_but_cannot_answer_open_ones(opened):
    store, fork, message = opened(), MINE._replace(conversation="thread:2"), input_message("go on")
    calls = issue(store)
    assert refusal(store, answered(calls, message), fork) == "unknown_tool_call"
    store.reserve(MINE, answered(calls), "a")
    store.settle(MINE, "a", "consumed")
    assert store.reserve(fork, answered(calls, message), "b") == 0
    assert refusal(store, answered(calls, message), MINE._replace(key="other")) == "unknown_tool_call"


def test_a_call_that_was_never_issued_is_history_but_is_never_answered(opened):
    store, foreign = opened(), [function_call("run", call_id="toolu_1")]
    assert refusal(store, answered(foreign)) == "unknown_tool_call"
    assert refusal(store, answered(foreign + issue(store))) == "unknown_tool_call"
    assert store.reserve(MINE, answered(foreign, input_message("go on")), "a") == 0


def test_a_key_pushes_out_only_its_own_calls(opened):
    store, other = opened(stored_calls_per_key=3), MINE._replace(key="other")
    theirs, first = issue(store, scope=other), issue(store)
    last = [issue(store) for _ in range(3)]
    assert refusal(store, answered(first)) == "unknown_tool_call"
    assert store.reserve(MINE, answered(last[0]), "a") == store.reserve(other, answered(theirs), "b") == 1


def test_old_calls_are_pruned_but_an_unknown_outcome_never_is(opened, clock):
    store = opened(stored_calls_per_key=2)
    lost, old = issue(store), issue(store, scope=OTHERS[0])
    store.reserve(MINE, answered(lost), "a")
    store.settle(MINE, "a", "unknown")
    clock.now += Limits().stored_seconds + 1
    issue(store, 5)
    assert refusal(store, answered(old), OTHERS[0]) == "unknown_tool_call"
    assert refusal(store, answered(lost, input_message("go on"))) == "unknown_tool_outcome"


def test_one_keys_unknown_outcomes_stop_only_that_key(opened):
    store = opened(open_results_per_key=1)
    store.reserve(MINE, answered(issue(store)), "a")
    assert refusal(store, answered(issue(store))) == "tool_state_full"
    assert store.reserve(OTHERS[0], answered(issue(store, scope=OTHERS[0])), "b") == 1


def test_a_running_turn_is_not_unknown_until_its_time_is_up(opened, clock):
    store = opened()
    calls = issue(store, 2)
    store.reserve(MINE, answered(calls), "a")
    operator, _second_gateway = opened(serving=False), opened()
    assert (operator.unknown(), operator.resolve(calls[0]["call_id"], "issued")) == ([], 0)
    clock.now += 2 * Limits().turn_seconds
    assert operator.resolve(calls[0]["call_id"], "issued") == 2


@pytest.mark.parametrize(
    ("statement", "said"),
    [("PRAGMA user_version = 2", "version 2"), ("PRAGMA application_id = 7", "other database")],
)
def test_another_format_is_refused(opened, tmp_path, statement, said):
    opened().close()
    with closing(sqlite3.connect(tmp_path / "state" / "calls")) as database:
        database.execute(statement)
    with pytest.raises(ValueError, match=said):
        opened()


def test_a_wrong_key_file_is_refused(opened, tmp_path):
    opened().close()
    (tmp_path / "state" / "calls.key").write_bytes(b"x" * 32)
    with pytest.raises(ValueError, match="not the key"):
        opened()


class Crashes(RuleBasedStateMachine):
    """Clients retry and cheat, turns overlap, and the gateway dies between any two steps."""

    issued = Bundle("issued")
    reserved = Bundle("reserved")
    sent = Bundle("sent")

    def __init__(self):
        super().__init__()
        self.folder, self.clock, self.life = tempfile.TemporaryDirectory(), Clock(), 0
        self.submitted, self.withheld = Counter(), set()
        self.open()

    def open(self):
        self.store = Store(Path(self.folder.name, "calls"), Limits(stored_calls_per_key=6), clock=self.clock)

    def teardown(self):
        self.store.close()
        self.folder.cleanup()

    @rule(target=issued, count=st.integers(1, 2))
    def first_turn(self, count):
        return issue(self.store, count)

    @rule(target=reserved, calls=issued, result=st.sampled_from("aab"), message=st.booleans())
    def present(self, calls, result, message):
        lease, history = new_id("lease"), answered(calls, *[input_message("go on")] * message, result=result)
        try:
            fresh = self.store.reserve(MINE, history, lease)
        except Refusal:
            return multiple()
        assert not self.withheld & history.pairs.keys(), "an unsettled result went out again"
        if message and not fresh:
            return multiple()
        self.withheld |= history.pairs.keys()
        return self.life, lease, list(history.pairs)

    @rule(calls=issued, outcome=st.sampled_from(["consumed", "unknown"]), busy=st.booleans())
    def whole_turn_with_retries(self, calls, outcome, busy):
        """Single steps seldom line up this far by chance."""
        for _ in range(2):
            turn = self.present(calls, "a", message=False)
            if isinstance(turn, tuple):
                self.submit(turn, reachable=True)
                issue(self.store, 7 if busy else 0)
                self.present(calls, "a", message=False)
                self.finish(turn, outcome)

    @rule(calls=issued, scope=st.sampled_from(OTHERS))
    def present_as_another(self, calls, scope):
        refusal(self.store, answered(calls), scope)

    @rule(target=sent, turn=consumes(reserved), reachable=st.sampled_from([True, True, False]))
    def submit(self, turn, reachable):
        if reachable and turn[0] == self.life:
            self.submitted.update(turn[2])
            return turn
        self.finish(turn, "issued")
        return multiple()

    @rule(turn=consumes(sent), outcome=st.sampled_from(["consumed", "unknown"]))
    def finish(self, turn, outcome):
        life, lease, call_ids = turn
        if life == self.life:
            self.store.settle(MINE, lease, outcome)
            if outcome != "unknown":
                self.withheld -= set(call_ids)

    @rule(idle=st.sampled_from([0, 1e9]))
    def crash(self, idle):
        self.store.close()
        self.life += 1
        self.clock.now += idle
        self.open()
        assert {row.call_id for row in self.store.unknown()} == self.withheld

    @rule()
    def operator_tells_the_truth(self):
        for row in self.store.unknown():
            self.store.resolve(row.call_id, "consumed" if self.submitted[row.call_id] else "issued")
            self.withheld.remove(row.call_id)

    @invariant()
    def no_result_was_submitted_twice(self):
        assert max(self.submitted.values(), default=0) <= 1


TestCrashes = Crashes.TestCase
TestCrashes.settings = settings(
    derandomize=True, max_examples=25, stateful_step_count=30, deadline=None, database=None
)


def test_an_outcome_that_could_not_be_written_is_written_later(opened, tmp_path):
    store = opened()
    history = answered(issue(store))
    store.reserve(MINE, history, "a")
    store._sql.execute("PRAGMA busy_timeout = 0")
    with closing(sqlite3.connect(tmp_path / "state" / "calls")) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            store.settle(MINE, "a", "issued")
    assert store.reserve(MINE, history, "b") == 1


@pytest.mark.parametrize("damage", ["DELETE FROM key_check", "DROP TABLE calls"])
def test_a_damaged_store_is_refused_by_name(opened, tmp_path, damage):
    opened().close()
    with closing(sqlite3.connect(tmp_path / "state" / "calls", isolation_level=None)) as other:
        other.execute(damage)
    with pytest.raises(ValueError, match=r"cannot use .* as the tool-call store"):
        opened()

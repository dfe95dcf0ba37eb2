"""Ways to hold objects that mislead a search for the holder. test_holders.py runs this file.

Each case gives its step, and its docstring is every holder that must be named, in order.
"""

import collections
import ctypes
import functools
import gc
import itertools
import json
import queue
import random
import sys
import threading
import types
import weakref


class Node:
    def __init__(self, link=None):
        self.link, self.data = link, bytes(500)


class Slotted:
    __slots__ = ("kept", "other")


STATE = types.SimpleNamespace()
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


@case
def slots():
    """cases.STATE.holder.kept, a list of cases.Node"""
    STATE.holder = Slotted()
    STATE.holder.kept = []
    return lambda: STATE.holder.kept.append(Node())


@case
def closure():
    """step.<closure>.seen, a dict keyed by int"""
    seen = {}
    return lambda: seen.update({len(seen): Node()})


@case
def chain_behind_weak_tables():
    """cases.STATE.head, a chain of cases.Node through .link"""
    STATE.head, STATE.all, STATE.notes = None, weakref.WeakSet(), weakref.WeakKeyDictionary()
    STATE.interned = {}

    def step():
        node = STATE.head = Node(STATE.head)
        STATE.all.add(node)
        STATE.notes[node] = bytes(5000)
        STATE.interned["add", node.link] = weakref.ref(node)  # whose key is a strong reference
        weakref.finalize(node, int)

    return step


@case
def chain_that_grows_at_its_tail():
    """cases.STATE.first, a chain of cases.Node through .link"""
    node = STATE.first = Node()
    STATE.last = weakref.ref(node)

    def step():
        node = STATE.last().link = Node()
        STATE.last = weakref.ref(node)

    return step


@case
def tuple_that_is_replaced():
    """cases.STATE.names, a tuple of str"""
    STATE.names = ()

    def step():
        STATE.names += ("same",)

    return step


@case
def value_of_a_weak_key_that_lasts():
    """cases.STATE.notes.data[<cases.Node>], a tuple of str"""
    STATE.key = Node()
    STATE.notes = weakref.WeakKeyDictionary({STATE.key: ()})

    def step():
        STATE.notes[STATE.key] += ("same",)

    return step


@case
def weak_key_that_its_value_holds():
    """cases.STATE.notes.data, a weak table whose entries keep themselves alive"""
    STATE.notes = weakref.WeakKeyDictionary()

    def step():
        key = Node()
        STATE.notes[key] = Node(key)

    return step


@case
def dead_weak_references():
    """cases.STATE.watchers, a list of weakref"""
    STATE.watchers = []
    return lambda: STATE.watchers.append(weakref.ref(Node()))


@case
def full_caches_nearer_than_the_holder():
    """cases.STATE.deep[<str>][<str>], a list of cases.Node"""
    STATE.recent, STATE.deep = collections.deque(maxlen=25), {"a": {"b": []}}
    STATE.cached = functools.lru_cache(25)(Node)
    numbers = itertools.count(1000)

    def step():
        STATE.recent.append(Node())
        STATE.deep["a"]["b"].append(STATE.recent[-1])
        STATE.cached(next(numbers))

    return step


@case
def list_deep_in_a_model():
    """cases.STATE.model.link.link.link.link.link.link, a list of cases.Node"""
    STATE.model = Node(Node(Node(Node(Node(Node([]))))))
    return lambda: STATE.model.link.link.link.link.link.link.append(Node())


@case
def many_small_lists():
    """cases.STATE.buckets[<int>], a list of cases.Node"""
    STATE.buckets, chance = {number: [] for number in range(200)}, random.Random(1)
    return lambda: STATE.buckets[chance.randrange(200)].append(Node())


@case
def lists_in_a_list():
    """cases.STATE.layers[*].link, a list of int"""
    STATE.layers = [Node([]) for _ in range(3)]
    return lambda: [layer.link.append(1) for layer in STATE.layers]


@case
def names_that_are_made_from_data():
    """cases.STATE.<name>.<name>, a list of subclass of cases.Node"""
    slot, kind, attribute = "hunter2", type("hunter3", (Node,), {}), "hunter4"
    setattr(STATE, attribute, type("Login", (), {"__slots__": [slot]})())
    setattr(getattr(STATE, attribute), slot, [])
    return lambda: getattr(getattr(STATE, attribute), slot).append(kind())


@case
def unbounded_cache():
    """cases.STATE.cached.<cache>, a dict keyed by int"""
    STATE.cached, numbers = functools.cache(lambda number: Node()), itertools.count(1000)
    return lambda: STATE.cached(next(numbers))


@case
def default_argument():
    """step.__defaults__[0], a list of cases.Node"""
    return lambda kept=[]: kept.append(Node())


@case
def generator():
    """cases.STATE.running.<locals>.history, a list of cases.Node"""

    def run():
        history = []
        while True:
            yield history.append(Node())

    STATE.running = run()
    return lambda: next(STATE.running)


@case
def local_of_a_thread():
    """<work() in a thread>.done, a list of cases.Node"""
    jobs = queue.Queue()

    def work():
        done = []
        while True:
            done.append(Node(jobs.get()))
            jobs.task_done()

    threading.Thread(target=work, name="keeper", daemon=True).start()
    return lambda: (jobs.put(None), jobs.join())


@case
def exception_raised_again():
    """cases.STATE.error.__traceback__, a chain of traceback through .tb_next"""
    STATE.error = ValueError()

    def step():
        try:
            raise STATE.error
        except ValueError:
            pass

    return step


@case
def lost_by_native_code():
    """native code, or a reference that was lost: cases.Node"""
    STATE.all = weakref.WeakValueDictionary()

    def step():
        node = Node([])
        STATE.all[id(node)] = node
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(node))

    return step


@case
def reference_lost_to_an_input():
    """cases.STATE.input, a cases.Node"""
    STATE.input = Node()
    return lambda: ctypes.pythonapi.Py_IncRef(ctypes.py_object(STATE.input))


@case
def native_objects_that_refer_to_an_input():
    """cases.STATE.kept, a list of cases.Node"""
    STATE.input, STATE.kept = Node(), []

    def step():
        STATE.kept.append(Node())
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(STATE.input))  # as a C type's field would

    return step


@case
def one_small_object_in_a_window():
    STATE.seen, numbers = [], itertools.count()
    return lambda: next(numbers) % 10 or STATE.seen.append(object())


@case
def one_large_object_in_a_window():
    """cases.STATE.seen, a list of bytes"""
    STATE.seen, numbers = [], itertools.count()
    return lambda: next(numbers) % 10 or STATE.seen.append(bytes(1000))


@case
def buffer_that_grows():
    """cases.STATE.log, a bytearray"""
    STATE.log = bytearray()
    return lambda: STATE.log.extend(b"line\n")


@case
def two_attributes():
    """cases.STATE.head, a chain of cases.Node through .link
    cases.STATE.text, a str"""
    STATE.head, STATE.text, STATE.last = None, "", None

    def step():
        STATE.head, STATE.last = Node(STATE.head), Node()
        STATE.text += "some more words" * 3

    return step


@case
def objects_that_must_not_be_asked():
    """cases.STATE.table[<cases.objects_that_must_not_be_asked.<locals>.Rude>], a list of int"""

    class Rude(list):
        def refuse(self, *_):
            raise SystemExit("the walk ran the library's code")

        __getattribute__ = __iter__ = __len__ = __sizeof__ = __repr__ = __bool__ = refuse
        __hash__ = object.__hash__

    kept = []
    STATE.table = {Rude(): kept}
    STATE.append = lambda: next(iter(STATE.table.values())).append(1)
    return STATE.append


@case
def garbage():
    """garbage: cases.Node in a cycle through .link[0]"""

    def step():
        node = Node([])
        node.link.append(node)

    return step


@case
def nothing():
    STATE.last = None

    def step():
        STATE.last = [Node(Node()) for _ in range(5)]

    return step


def run(name):
    from leakmatrix.probe.sites import holders

    step, waits = CASES[name](), name == "garbage"

    def advance(steps):
        for _ in range(steps):
            step()
        if not waits:
            gc.collect()

    gc.collect()
    gc.disable()
    advance(30)
    sites = holders.find(step, advance, 10, waits)
    print(json.dumps([vars(site) for site in sites]))
    sys.stdout.flush()

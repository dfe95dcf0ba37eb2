"""Every number of the method, with its reason. Each meter's floor is in model/meters.py."""

from leakmatrix.model.meters import GIB, KIB, MIB

# How far a run looks

BUDGET = 20.0  # seconds that slow steps get; a cell of ten scenarios then takes minutes
HORIZON = 22_000  # steps, so that a leak which starts at step 20,000 has time to show
# The cheapest steps go on, since it costs nothing: to so many steps or seconds.
CHEAP = (128_000, 0.15)
CHEAP_WHEN_GROWING = (400_000, 0.4)  # a wrong `leak` is worth a little more time
FEWEST_STEPS = 24  # the newer half then fills every block
PATIENCE = 3  # budgets, for a run that is neither flat nor growing
FEWEST_STEPS_TO_GIVE_UP = 40  # the floor of a card's meter is under the ceiling by then
FIRST_SIGHT = 1 / 8  # of the horizon: growth seen by then is left to the confirming process
FEWEST_STEPS_TO_SUSPECT = 12
QUICK_STEPS = 2400
QUICK_SECONDS = (0.1, 2.5)  # a quick pass costs about what a process's start does,
QUICK_START = 1 / 4  # so within those it gets this share of a slow start, such as a framework's
LATE_START = (120, 15.0)  # steps in which a leak that starts at the 100th shows, or seconds;
LATE_START_SHARE = 1 / 3  # of a lowered budget, by which a scenario asks for a shorter look
TEST_SECONDS = 0.3  # at least, for a test: its quick look is what the gate passes it on
LATER_START = (600, 2.0)  # the same for the 500th run of a fast test, which is spared its start
NO_BLOCKS = (3300, 10.0)  # the same until one lost object shows in bytes, where none are counted
QUICK_WARM_UP = (300, 15.0)  # steps or seconds before it suspects: frameworks warm up by the step
QUICK_PATIENCE = 15  # times its seconds when undecided, for a warm-up to drop out
WARM_UP_TIME = 1.5  # the budget is charged at most this many times the steps' present cost

# How much further growth is followed before it fails a run

SMALL = 32 * MIB  # in all. Most caches are smaller, so below that
CHEAP_WHEN_SMALL = (400_000, 3.0)  # cheap steps get so many steps or seconds
MODEST = 1_000_000  # bytes of host memory per step; a thousand such entries are still a cache
COMMON_CACHE = 1500  # steps: a cache of 1,024 entries is full, or fills visibly more slowly
LONGEST = 900.0  # seconds for those; slower steps are inconclusive
LARGE_CACHE = (5000, 300.0)  # steps or seconds; JAX keeps 4,096 entries, in steps of 20 to 40 ms
TIMERS = 10.0  # seconds. On a card, XLA frees host memory every 3 to 5 s
LEVELLING = 3 / 2  # times as far for the last look, which leaves a full cache a quiet last quarter

# Samples

GAP = 1 / 24  # of the steps run, which puts a sample in each block
SPARSE_GAP = 1 / 3  # far ahead of the first look, where no sample will be judged
SPARSE_UNTIL = 1 / 3  # of the way to the first look
FREE_SAMPLES = 64  # every run needs so many, so their cost is not charged to a short horizon
NOISE = 4 * KIB  # a fall this large between two samples asks for more of them:
NOISY_GAP = 1 / 512  # of the steps run,
STEPS_OVER_SAMPLES = 8  # as long as the steps take this many times as long as reading the meters
GROWTH_BETWEEN_SAMPLES = 32 * MIB  # so that a large leak cannot pass a limit unseen
LOOK_EVERY = 1.1  # times the steps; closer looks see the same samples and only add false alarms

# The bounds

BLOCKS = 12  # fewer cost degrees of freedom, more average out less noise
FEWEST_BLOCKS = 5
CONFIDENCE = 3.09  # one side of 0.1% for each look, which leaves under 1% for all the looks
DRIFT = 1.25  # the error of a random walk's block means is sqrt(3/2) times what their rises show
FLOOR_REACH = 1.5  # times the floor, since a window may hold one stair less than its share
HINT = 2  # errors of the plain line; a slope above them is a reason to go on
EARLY = 1 / 4  # of the budget: until then going on is cheap, so fainter signs are a reason,
FAINT_HINT = 1  # such as a slope above this many errors
PRECISION = 30  # errors of the plain line in a leak's rate, while there is time: 10% at three
WIDEST = 3 / 4  # a margin over this share of the rate makes a leak only at the last look
KEPT = 0.9  # the share of its rate that growth must keep; a cache that fills loses more
STALL = 1 / 4  # of the rate: a newest block this far below all the others has stopped growing

# Jumps

WARM_UP = 1 / 8  # of the steps; a jump before that is part of the start
UNSEEN_JUMPS = 3  # what comes three times per window on average misses 5% of windows
QUIET_STEPS = 64  # after a jump; an error path taken one step in ten misses 0.1% of such windows
FEWEST_STAIRS, MOST_STAIRS = 5, 8  # jumps from which a rate is taken
STAIR_OVERDUE = 1.25  # times the steps that the last stair should have lasted

# Confirmation and bounded containers

PAUSE = 1 / 8  # of the run so far: three blocks, in which steady growth shows
REPEATED = 1 / 2  # of the growth; a pause or a second process that shows less has not repeated it
HELD = 1 / 8  # of the growth; containers that hold less do not change the verdict
UNLIKE = 1.7  # between the sizes of old and new entries; a hash table's slack alone makes 1.6
FEW = 4  # over the root of their number is added to that, since entries vary
EMPTIED_GAP = 1 / 64  # of the steps so far; a gap that widened would let them hold ever more

# Memory that waits for the collector

SOME_GARBAGE = 16  # bytes: the wrapper of a large buffer may be this small
# Pools and resident memory grow to hold the garbage of the widest gap between two collections.
GARBAGE_GAP = (32, 0.01)  # so gaps stop widening there, in steps or seconds
FEWEST_STEPS_ALONE = 2000  # Python collects after so many new objects at the latest
SECONDS_ALONE = 1 / 2  # of the budget, unless the pile is then on course to be a finding
FEWEST_STEPS_FOR_A_COURSE = 12
AMPLE = 2  # times the amount that makes a finding: no reason to go on for longer
GAP_ALONE = 1 / 16  # of the steps run, so a peak is read to within 6%
MOST_GARBAGE = GIB  # the point is made by then
FEWEST_STEPS_OF_GARBAGE = 3  # one step's own garbage is ordinary
POOLED = (0.7, 8)  # a pool's climb is under this share jumps, and this many times the usual rate

# Results

LOADING = 6 * MIB  # of heap, briefly in the start: we and pytest take so much to load a file
LAGGING_WEIGHT = 1 / 4  # a lagging meter repeats the others, so it leads only where far larger
CURVE_POINTS = 48  # enough for a small chart

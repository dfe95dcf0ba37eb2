// A test that leakmatrix adds to a package. Under -test.count it runs between the repeats of the
// measured test, and speaks the step protocol. No name in here can meet one of the package's own.
package steps

import (
	lmbufio "bufio"
	lmflag "flag"
	lmfmt "fmt"
	lmos "os"
	lmruntime "runtime"
	lmdebug "runtime/debug"
	lmstrconv "strconv"
	lmstrings "strings"
	lmsync "sync"
	lmsyscall "syscall"
	lmtesting "testing"
	lmtime "time"
)

var leakmatrixSteps struct {
	probe  *lmos.File
	orders *lmbufio.Scanner
	left   int
	memory lmruntime.MemStats
	// As of the last collection. Between two, quick repeats pile up those that are about to end.
	goroutines int
}

func TestLeakmatrixSteps(*lmtesting.T) {
	it := &leakmatrixSteps
	if lmflag.Lookup("test.count").Value.String() != "2000000000" {
		return // a test has started this binary again
	}
	if it.probe == nil {
		lmsyscall.CloseOnExec(3)
		lmruntime.MemProfileRate = 0 // its records would read as growth
		it.probe = lmos.NewFile(3, "probe")
		it.orders = lmbufio.NewScanner(it.probe)
		leakmatrixStock()
	} else if it.left--; it.left > 0 {
		return
	} else {
		leakmatrixAnswer()
	}
	for it.orders.Scan() {
		if it.left, _ = lmstrconv.Atoi(it.orders.Text()); it.left > 0 {
			return
		} else if it.left < 0 {
			leakmatrixProfile()
		} else {
			leakmatrixCollect()
			it.goroutines = lmruntime.NumGoroutine()
		}
		leakmatrixAnswer()
	}
	lmflag.Set("test.count", "0") // ends the repeats, so that TestMain can tear down
}

// leakmatrixStock fills the runtime's stores of ended goroutines and idle threads, which it never
// frees. They would else fill by chance over thousands of repeats, and read as slow growth.
func leakmatrixStock() {
	cores := lmruntime.GOMAXPROCS(0)
	var started, ended lmsync.WaitGroup
	started.Add(64 * (cores + 2)) // each core keeps up to 64 to itself
	ended.Add(64 * (cores + 2))
	for n := 0; n < 64*(cores+2); n++ {
		go func(needsThread bool) {
			defer ended.Done()
			if needsThread {
				lmruntime.LockOSThread()
				defer lmruntime.UnlockOSThread()
			}
			started.Done()
			started.Wait()
		}(n < cores+6)
	}
	ended.Wait()
}

func leakmatrixAnswer() {
	it := &leakmatrixSteps
	lmruntime.ReadMemStats(&it.memory)
	const answer = "{\"handles\": {\"goroutines\": %d}, \"checks_children\": true}\n%d\n"
	lmfmt.Fprintf(it.probe, answer, it.goroutines, it.memory.HeapAlloc)
}

// leakmatrixCollect returns once the finalizers of all that is garbage now have run. They run in
// batches on one goroutine, so a marker of the second collection runs after all of the first.
func leakmatrixCollect() {
	// Go keeps an empty slot for each variable that was unset, as t.Setenv does in every repeat.
	if variables := lmos.Environ(); cap(variables) > len(variables) {
		lmos.Clearenv()
		for _, each := range variables {
			pair := append(lmstrings.SplitN(each, "=", 2), "")
			lmos.Setenv(pair[0], pair[1])
		}
	}
	// Left to itself, Go gives free pages back at its leisure, and resident memory swings by MiB.
	for _, collect := range [2]func(){lmruntime.GC, lmdebug.FreeOSMemory} {
		done := make(chan struct{}, 1)
		lmruntime.SetFinalizer(&lmtime.Time{}, func(*lmtime.Time) { done <- struct{}{} })
		collect()
		<-done
	}
}

// leakmatrixProfile writes where the live objects were allocated, and where the goroutines are.
// From its first call on, every object is recorded. probe/sites/native.py reads the file.
func leakmatrixProfile() {
	lmruntime.MemProfileRate = 0
	defer func() { lmruntime.MemProfileRate = 1 }()
	file, _ := lmos.Create(lmos.Getenv("LEAKMATRIX_PROFILE"))
	defer file.Close()
	write := func(kind string, count, size int64, stack []uintptr) {
		line := lmfmt.Sprint(kind, " ", count, " ", size)
		for frames, more := lmruntime.CallersFrames(stack), len(stack) > 0; more; {
			var frame lmruntime.Frame
			frame, more = frames.Next()
			line += lmfmt.Sprint("\t", frame.Function, "\t", frame.File, ":", frame.Line)
		}
		lmfmt.Fprintln(file, line)
	}
	count, _ := lmruntime.MemProfile(nil, false)
	objects := make([]lmruntime.MemProfileRecord, count+100)
	if count, whole := lmruntime.MemProfile(objects, false); whole {
		for _, each := range objects[:count] {
			write("native", each.InUseObjects(), each.InUseBytes(), each.Stack())
		}
	}
	routines, alike := make([]lmruntime.StackRecord, lmruntime.NumGoroutine()+100), map[lmruntime.StackRecord]int64{}
	if count, whole := lmruntime.GoroutineProfile(routines); whole {
		for _, each := range routines[:count] {
			alike[each]++
		}
	}
	for each, count := range alike {
		write("thread", count, 0, each.Stack())
	}
}

package main

import (
	"fmt"
	"os"
	"runtime"
)

var kept [][]byte

func step() {
	if len(os.Args) > 1 {
		kept = nil
	}
	kept = append(kept, make([]byte, 100))
}

func main() {
	probe := os.NewFile(3, "probe")
	var stats runtime.MemStats
	for n := 0; ; {
		if _, err := fmt.Fscan(probe, &n); err != nil {
			return
		} else if n == 0 {
			runtime.GC()
		}
		for ; n > 0; n-- {
			step()
		}
		runtime.ReadMemStats(&stats)
		fmt.Fprintln(probe, stats.HeapAlloc)
	}
}

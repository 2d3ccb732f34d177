package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// collectSooner trades a little CPU for memory, in the verbs that grow with the cluster or run on every node.
// Go lets a heap reach twice what is in use, and this lets it grow by so many percent.
func collectSooner(percent int) {
	runtime.MemProfileRate = 0
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

package store

// #include <stdlib.h>
// #include <string.h>
import "C"

import (
	"runtime"
	"unsafe"
)

type Buffer struct{ data unsafe.Pointer }

func Lose() { C.malloc(100) }

// Fill leaves its buffer to a finalizer.
func Fill() {
	buffer := &Buffer{C.memset(C.malloc(1<<20), 1, 4096)}
	runtime.SetFinalizer(buffer, func(buffer *Buffer) { C.free(buffer.data) })
}

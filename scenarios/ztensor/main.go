// A model of ztensor's device tensors on OpenCL. They are blocks of one arena, which is reserved
// at the start, so the device's own figures do not move. Each of six operation families is given a
// destination; unless -reuse is set it takes a new block instead, and leaves the old one to a
// finalizer, which returns it to the arena.
package main

/*
#cgo LDFLAGS: -lOpenCL
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
*/
import "C"

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"
	"unsafe"
)

const arenaBytes = 2 << 30

const source = `
#define OP(name) kernel void name(global float *arena, uint to, uint left, uint right)
#define out (arena + to * N * N)
#define a (arena + left * N * N)
#define b (arena + right * N * N)
#define I get_global_id(0)
OP(binary) { out[I] = a[I] + b[I]; }
OP(unary) { out[I] = fabs(a[I]); }
OP(scalar) { out[I] = a[I] * 2; }
OP(transpose) { out[I] = a[I % N * N + I / N]; }
OP(matmul) {
  float total = 0;
  for (int k = 0; k < N; k++) total += a[I / N * N + k] * b[k * N + I % N];
  out[I] = total;
}
OP(sum) {
  float total = 0;
  for (int k = 0; k < N; k++) total += a[I / N * N + k];
  out[I] = total;
}`

var (
	reuse   = flag.Bool("reuse", false, "write into the destination")
	alone   = flag.Bool("alone", false, "loop for ever as a plain program, and take no orders")
	side    = flag.Int("side", 64, "of each square matrix")
	context C.cl_context
	queue   C.cl_command_queue
	arena   struct {
		sync.Mutex
		blocks, used C.cl_uint // in all, and ever handed out
		free         []C.cl_uint
	}
)

type storage struct{ block C.cl_uint }

type tensor struct{ *storage }

func blockBytes() int { return *side * *side * 4 }

func check(status C.cl_int) {
	if status != C.CL_SUCCESS {
		panic(fmt.Sprint("OpenCL error ", status))
	}
}

func newStorage() *storage {
	arena.Lock()
	defer arena.Unlock()
	s := new(storage)
	if last := len(arena.free) - 1; last >= 0 {
		s.block, arena.free = arena.free[last], arena.free[:last]
	} else if arena.used < arena.blocks {
		s.block, arena.used = arena.used, arena.used+1
	} else {
		panic("out of memory in the arena")
	}
	runtime.SetFinalizer(s, func(s *storage) {
		arena.Lock()
		defer arena.Unlock()
		arena.free = append(arena.free, s.block)
	})
	return s
}

func bytesInUse() int {
	arena.Lock()
	defer arena.Unlock()
	return (int(arena.used) - len(arena.free)) * blockBytes()
}

func apply(kernel C.cl_kernel, destination, a, b *tensor) {
	if !*reuse {
		destination.storage = newStorage()
	}
	for index, t := range []*tensor{destination, a, b} {
		block := t.block
		check(C.clSetKernelArg(kernel, C.cl_uint(index+1), 4, unsafe.Pointer(&block)))
	}
	items := C.size_t(*side * *side)
	check(C.clEnqueueNDRangeKernel(queue, kernel, 1, nil, &items, nil, 0, nil, nil))
}

func openDevice() (kernels [6]C.cl_kernel) {
	var platform C.cl_platform_id
	var device C.cl_device_id
	var status C.cl_int
	check(C.clGetPlatformIDs(1, &platform, nil))
	check(C.clGetDeviceIDs(platform, C.CL_DEVICE_TYPE_ALL, 1, &device, nil))
	context = C.clCreateContext(nil, 1, &device, nil, nil, &status)
	check(status)
	queue = C.clCreateCommandQueueWithProperties(context, device, nil, &status)
	check(status)
	text := C.CString(fmt.Sprint("#define N ", *side, source))
	program := C.clCreateProgramWithSource(context, 1, &text, nil, &status)
	check(status)
	check(C.clBuildProgram(program, 0, nil, nil, nil, nil))
	check(C.clCreateKernelsInProgram(program, C.cl_uint(len(kernels)), &kernels[0], nil))
	var size C.size_t
	check(C.clGetDeviceInfo(device, C.CL_DEVICE_MAX_MEM_ALLOC_SIZE, 8, unsafe.Pointer(&size), nil))
	if size > arenaBytes {
		size = arenaBytes
	}
	buffer := C.clCreateBuffer(context, C.CL_MEM_READ_WRITE, size, nil, &status)
	check(status)
	for _, kernel := range kernels {
		check(C.clSetKernelArg(kernel, 0, C.size_t(unsafe.Sizeof(buffer)), unsafe.Pointer(&buffer)))
	}
	arena.blocks = C.cl_uint(int(size) / blockBytes())
	return kernels
}

// collect returns once the finalizers of all that is garbage now have run. They run in batches
// on one goroutine, so a marker of the second collection runs after all of the first.
func collect() {
	for range [2]int{} {
		done := make(chan struct{})
		runtime.SetFinalizer(new(time.Time), func(*time.Time) { close(done) })
		runtime.GC()
		<-done
	}
}

func main() {
	flag.Parse()
	kernels := openDevice()
	out, a, b := &tensor{newStorage()}, &tensor{newStorage()}, &tensor{newStorage()}
	step := func() {
		for _, kernel := range kernels {
			apply(kernel, out, a, b)
		}
		check(C.clFinish(queue))
	}
	for *alone {
		step()
	}

	probe := os.NewFile(3, "probe")
	var memory runtime.MemStats
	for steps := 0; ; {
		if _, err := fmt.Fscanln(probe, &steps); err != nil {
			return
		}
		if steps == 0 {
			collect()
		}
		for ; steps > 0; steps-- {
			step()
		}
		runtime.ReadMemStats(&memory)
		fmt.Fprintf(probe, "{\"pool\": {\"arena\": %d}}\n", bytesInUse())
		fmt.Fprintln(probe, memory.HeapAlloc)
	}
}

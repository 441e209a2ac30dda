package main

// Go asks the kernel for the time and not the C library, so nothing can be preloaded in between.
// Added to a main package, this file has it call the library's function, which has the same signature.
// Only that package is compiled again, where a change to package time would compile them all.

/*
#include <time.h>
static void *gettime_address(void) { return clock_gettime; }
*/
import "C"

import _ "unsafe"

//go:linkname gettime runtime.vdsoClockgettimeSym
var gettime uintptr

func init() { gettime = uintptr(C.gettime_address()) }

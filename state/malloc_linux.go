package state

// In a build with cgo, Pebble keeps its cache in C's heap. glibc gives each thread an arena, and
// memory that is freed in one is of no use to the others, so the cache would take three times its size.

/*
#include <malloc.h>

#ifdef M_ARENA_MAX
__attribute__((constructor)) static void use_one_arena(void) { mallopt(M_ARENA_MAX, 1); }
#endif
*/
import "C"

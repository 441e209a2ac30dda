// Preloaded into a process, this adds a number of seconds to its time of day. The number is in a
// file that the test may change at any moment. Monotonic clocks stay right, as when a real one is set.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static int (*true_gettime)(clockid_t, struct timespec *);
static const volatile int64_t *shift;

__attribute__((constructor)) static void load(void) {
	true_gettime = dlsym(RTLD_NEXT, "clock_gettime");
	int file = open(getenv("CLOCK_SHIFT_FILE"), O_RDONLY);
	shift = mmap(NULL, sizeof *shift, PROT_READ, MAP_SHARED, file, 0);
	if (shift == MAP_FAILED) {
		abort();
	}
	close(file);
}

int clock_gettime(clockid_t clock, struct timespec *now) {
	if (true_gettime == NULL) {
		load();
	}
	int result = true_gettime(clock, now);
	if (clock == CLOCK_REALTIME) {
		now->tv_sec += *shift;
	}
	return result;
}

/* What the OpenCL layer tells the gauge. */
#include <stdint.h>

struct cl_counts {
    int64_t attached; /* a loader has accepted the layer */
    int64_t objects;
    int64_t bytes;
    int64_t bookkeeping; /* heap that the layer itself holds */
};

__attribute__((visibility("hidden"))) extern struct cl_counts cl_counts;

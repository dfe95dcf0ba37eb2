/* What the OpenCL layer tells the gauge. */
#include <stdint.h>

struct cl_counts {
    int64_t attached; /* a loader has accepted the layer */
    int64_t objects;
    int64_t bytes;
    int64_t bookkeeping; /* heap that the layer itself holds */
};

__attribute__((visibility("hidden"))) extern struct cl_counts cl_counts;

enum { ORIGINS = 200, SITE_BYTES = 456 };

/* The live objects by the call that made them. The last origin takes all that find no room. */
struct cl_origins {
    int64_t serial; /* the gauge's */
    struct cl_origin {
        int64_t objects, bytes;
        char call[40], site[SITE_BYTES];
    } list[ORIGINS];
    int used;
};

__attribute__((visibility("hidden"))) extern struct cl_origins cl_origins;

#include <cstdlib>
#include <cstring>

namespace library {
__attribute__((noinline)) char *copy_name(const char *name) { return strcpy(new char[24], name); }

void remember(const char *name) { [[maybe_unused]] char *volatile lost = copy_name(name); }
}  // namespace library

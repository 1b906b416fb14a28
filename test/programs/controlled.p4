// With controller headers, the usual CPU port, and no registers.
#define CPU_PORT 255
#define HAS_HEADERS
#include "include/controlled.p4"

// With no controller headers, the number that the tests' switches have for the CPU port, and a register.
#define CPU_PORT 510
#define HAS_REGISTER
#include "include/controlled.p4"

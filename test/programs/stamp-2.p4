// The next version of stamp.p4.
#define VERSION 2
#define FLOWS 4096
#include "include/stamping.p4"

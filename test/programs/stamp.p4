#define VERSION 1
#define FLOWS 4096
#include "include/stamping.p4"

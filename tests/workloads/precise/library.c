static volatile int sink;

__attribute__((constructor)) void on_load(void) { sink++; }
void in_library(void) { sink++; }
void unused_in_library(void) { sink--; }

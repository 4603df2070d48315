// A libcuda with no card, so that a machine's real NVIDIA cards stay out of tests that use the fake ones.
int cuInit(unsigned flags) { return flags ? 1 : 100; }
int cuDeviceGetCount(int *count) { return *count = 0; }

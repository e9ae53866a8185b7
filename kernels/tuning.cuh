// The launch code reads these numbers from this file.

constexpr int THREADS = 256;
// Cells a thread. Four fill one 32-byte memory sector.
constexpr int ITEMS = 4;
// Rows that a block adds up before it writes its histograms out.
constexpr int HISTOGRAM_ROWS = 4096;
// 64-bit counters that fit in the shared memory that every card gives a block.
constexpr int SHARED_COUNTERS = 6144;

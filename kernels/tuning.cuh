// The launch code reads these numbers from this file.

constexpr int THREADS = 256;
// Items a thread, in passes that keep them in registers.
constexpr int ITEMS = 8;
// Positions a thread in the kernels of fused functions.
constexpr int FUSED_ITEMS = 8;
// Cells a thread in a scan of sums, and in one of classes, whose lines must fit in 48 KB of shared memory.
// They are odd, so that threads which walk their own cells side by side read different banks.
constexpr int SUM_ITEMS = 9;
constexpr int CLASS_ITEMS = 5;
// The most terms of any formula over classes.
constexpr int MAX_TERMS = 3;
// Columns whose sort keys one thread makes. Eight floats fill a 32-byte memory sector.
constexpr int KEY_COLUMNS = 8;
// Rows that a block adds up before it writes its histograms out, and the most columns that it takes.
constexpr int HISTOGRAM_ROWS = 4096;
constexpr int STRIP_COLUMNS = 32;
// 64-bit counters that fit in the shared memory that every card gives a block.
constexpr int SHARED_COUNTERS = 6144;

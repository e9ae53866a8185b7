// Copies many small arrays into their places in larger ones, in one launch.
#include "common.cuh"

// One row of the table that the launch code uploads. Sizes count words: of 8 bytes, or else of 1.
struct Piece {
    i64 first_block;
    const char* source;  // [line][width]
    char* target;        // lines are `target_width` apart
    i64 size, width, target_width, has_wide_words;
};

__global__ void __launch_bounds__(THREADS) join(const Piece* pieces, i64 n_pieces) {
    int low = 0;
    for (int high = n_pieces - 1; low < high;) {
        const int middle = (low + high + 1) / 2;
        if (pieces[middle].first_block <= blockIdx.x) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    const Piece piece = pieces[low];
    const i64 first = (blockIdx.x - piece.first_block) * TILE, stop = min(first + TILE, piece.size);
    for (i64 from = first + threadIdx.x; from < stop; from += THREADS) {
        const i64 to =
            from < piece.width ? from : from / piece.width * piece.target_width + from % piece.width;
        if (piece.has_wide_words) {
            ((i64*)piece.target)[to] = ((const i64*)piece.source)[from];
        } else {
            piece.target[to] = piece.source[from];
        }
    }
}

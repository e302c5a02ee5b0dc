//===- StreamTiles.h - Tiles for a few rows that are computed ---*- C++ -*-===//
//
// Each block of a product of a few rows loads its range of them. If it computes
// them instead, it loads more for each, and all that an inlined norm reads.
// Wider tiles and fewer blocks make up for that. The code generator and the
// cost model share this choice, so that they cannot disagree.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_HARDWARE_STREAMTILES_H
#define VTC_HARDWARE_STREAMTILES_H

#include <cstdint>

namespace vtc::hardware {

struct StreamShape {
  /// What a lookup adds to `rowElementBytes` in a merged product. Apart, its
  /// products could have shared one copy of their rows.
  static constexpr int64_t kIndexBytes = 8;

  int64_t rows, columns, depth, elementBytes;
  /// Whether the matrix is contiguous along its depth.
  bool isAlongDepth;
  /// See SmallProduct.h.
  int64_t span;
  /// What is loaded to compute one element of a row.
  int64_t rowElementBytes;
  /// What each block loads for inlined reductions.
  int64_t inlinedBytes;
  int64_t multiprocessors;
  int64_t sharedBytes = int64_t(99) * 1024;
};

struct StreamTiling {
  /// The most that a block keeps of the rows.
  static constexpr int64_t kMaxRowsBytes = int64_t(40) * 1024;
  static constexpr int64_t kMaxParts = 32;

  /// How a block divides an axis: each thread has `span` consecutive indices.
  struct Axis {
    int64_t getBlock() const { return span * threads; }

    int64_t span, threads;
  };

  /// The fewest tiles that are whole spans.
  int64_t countTilesPerRun(int64_t columns, int64_t span) const;
  int64_t countTiles(int64_t columns, int64_t span) const;

  /// The tiling with the most blocks at work among those that request no more
  /// than this one would for rows in memory, together with the kernel that put
  /// them there. If there is none, the one that requests least.
  StreamTiling widen(const StreamShape &shape) const;

  Axis n, k;
  /// The blocks that share the depth of one tile.
  int64_t parts;
};

} // namespace vtc::hardware

#endif // VTC_HARDWARE_STREAMTILES_H

//===- StreamTiles.cpp - Tiles for a few rows that are computed -----------===//

#include "VTC/Hardware/StreamTiles.h"

#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <numeric>
#include <tuple>

using llvm::divideCeilSigned;

namespace vtc::hardware {

/// Larger blocks could not join a chain.
constexpr int64_t kMaxThreads = 256;
/// Those of a multiprocessor, at 128 registers each.
constexpr int64_t kResidentThreads = 512;
constexpr int64_t kMaxColumns = 1024, kSectorBytes = 32, kSumBytes = 4;

int64_t StreamTiling::countTilesPerRun(int64_t columns, int64_t span) const {
  return std::min(span / std::gcd(span, n.getBlock()),
                  divideCeilSigned(columns, n.getBlock()));
}

int64_t StreamTiling::countTiles(int64_t columns, int64_t span) const {
  int64_t run = countTilesPerRun(columns, span);
  return divideCeilSigned(columns, n.getBlock() * run) * run;
}

/// All but the matrix and the epilogue's.
static int64_t countRequestedBytes(const StreamShape &shape,
                                   const StreamTiling &tiling) {
  int64_t tiles = tiling.countTiles(shape.columns, shape.span);
  bool joinsSums =
      tiling.parts * tiling.countTilesPerRun(shape.columns, shape.span) > 1;
  return tiles * (shape.rows * shape.depth * shape.rowElementBytes +
                  tiling.parts * shape.inlinedBytes) +
         (joinsSums ? 2 * kSumBytes * tiling.parts * shape.rows * shape.columns
                    : 0);
}

static bool fits(const StreamShape &shape, const StreamTiling &tiling,
                 int64_t steps) {
  constexpr int64_t kOtherBytes = 1024;
  int64_t rowsBytes =
      shape.rows * steps * tiling.k.getBlock() * shape.elementBytes;
  int64_t slices = shape.isAlongDepth ? 1 : tiling.k.threads;
  int64_t sumsBytes =
      kSumBytes * shape.rows * tiling.n.getBlock() *
      (slices + tiling.countTilesPerRun(shape.columns, shape.span));
  return rowsBytes <= StreamTiling::kMaxRowsBytes &&
         std::max(rowsBytes, sumsBytes) + kOtherBytes <= shape.sharedBytes;
}

StreamTiling StreamTiling::widen(const StreamShape &shape) const {
  StreamShape apart = shape;
  apart.rowElementBytes = shape.elementBytes;
  apart.inlinedBytes = 0;
  // A norm would have a kernel. Other work could be an epilogue, which has one
  // operand at hand, and stores the rows in its place.
  int64_t elsewhere = shape.rowElementBytes +
                      (shape.inlinedBytes ? 1 : -1) * shape.elementBytes;
  int64_t budget = countRequestedBytes(apart, *this) +
                   shape.rows * shape.depth * std::max<int64_t>(elsewhere, 0);
  if (countRequestedBytes(shape, *this) <= budget)
    return *this;

  auto rate = [&](const StreamTiling &tiling) {
    int64_t bytes = countRequestedBytes(shape, tiling);
    int64_t blocks =
        divideCeilSigned(shape.columns, tiling.n.getBlock()) * tiling.parts;
    return std::tuple(-std::max(bytes, budget),
                      std::min(blocks, shape.multiprocessors),
                      std::min(blocks * tiling.n.threads * tiling.k.threads,
                               kResidentThreads * shape.multiprocessors),
                      -bytes);
  };
  StreamTiling best = *this;
  auto trySplits = [&](StreamTiling tiling) {
    int64_t allSteps = divideCeilSigned(shape.depth, tiling.k.getBlock());
    for (int64_t wanted = 1; wanted <= kMaxParts; ++wanted) {
      int64_t steps = divideCeilSigned(allSteps, wanted);
      tiling.parts = divideCeilSigned(allSteps, steps);
      if (fits(shape, tiling, steps) && rate(tiling) > rate(best))
        best = tiling;
    }
  };
  for (int64_t threads = n.threads * k.threads; threads <= kMaxThreads;
       threads *= 2)
    for (StreamTiling tiling = *this;
         tiling.n.threads <= threads && tiling.n.getBlock() <= kMaxColumns;
         tiling.n.threads *= 2) {
      tiling.k.threads = threads / tiling.n.threads;
      // Along the depth, the threads of a column lie in one warp and read whole
      // sectors.
      if (!shape.isAlongDepth ||
          (tiling.k.threads <= k.threads &&
           tiling.k.getBlock() * shape.elementBytes >= kSectorBytes))
        trySplits(tiling);
      if (tiling.n.getBlock() >= shape.columns)
        break;
    }
  return best;
}

} // namespace vtc::hardware

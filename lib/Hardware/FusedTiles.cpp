//===- FusedTiles.cpp - Tiles for kernels that inline a product -----------===//

#include "VTC/Hardware/FusedTiles.h"

#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <cmath>

using llvm::divideCeilSigned;

namespace vtc::hardware {

/// Of a tensor core's instruction. Its depth is at most `kFragmentRows`.
constexpr int64_t kFragmentRows = 16, kFragmentColumns = 8;
/// 64 for each of 256 threads.
constexpr int64_t kMaxSums = 16384;

static int64_t roundUp(int64_t size, int64_t unit) {
  return divideCeilSigned(size, unit) * unit;
}

int64_t countWholeRows(int64_t batches, int64_t rows, int64_t columns,
                       int64_t multiprocessors) {
  // Each block reads all weights, which costs about as much as a fragment more.
  auto getTime = [&](int64_t count) {
    return divideCeilSigned(batches * divideCeilSigned(rows, count),
                            multiprocessors) *
           (count + kFragmentRows);
  };
  constexpr int64_t kMaxRows = 128;
  int64_t limit = std::min(
      {kMaxRows, roundUp(rows, kFragmentRows),
       kMaxSums / int64_t(llvm::PowerOf2Ceil(std::max<int64_t>(columns, 1)))});
  int64_t best = kFragmentRows;
  for (int64_t count = 2 * best; count <= limit; count *= 2)
    if (getTime(count) <= getTime(best))
      best = count;
  return best;
}

int64_t SeparableTiling::countBlocks(const SeparableShape &shape) const {
  return shape.images * divideCeilSigned(shape.y.pixels, height) *
         divideCeilSigned(shape.x.pixels, width) *
         divideCeilSigned(shape.columns, columns);
}

/// What a block stages for one channel: its patch, its filter and its weights.
/// A row starts up to a vector early, and two more keep channels in other
/// banks.
static int64_t countChannelBytes(const SeparableShape &shape,
                                 const SeparableTiling &tile) {
  constexpr int64_t kVectorBytes = 16;
  auto countBytes = [&](int64_t elements) {
    return roundUp(elements * shape.imageElementBytes, kVectorBytes) +
           kVectorBytes;
  };
  return shape.y.getReach(tile.height) *
             countBytes(shape.x.getReach(tile.width)) +
         countBytes(shape.taps) + kVectorBytes +
         tile.columns * shape.elementBytes;
}

static int64_t countSharedBytes(const SeparableShape &shape,
                                const SeparableTiling &tile) {
  constexpr int64_t kAlignmentBytes = 512;
  return kAlignmentBytes +
         std::max(tile.depth * (tile.stages * countChannelBytes(shape, tile) +
                                tile.countPixels() * shape.elementBytes),
                  4 * tile.countPixels() * tile.columns);
}

/// The rates are those of `TileSearch`, for one multiprocessor of an A100.
static double estimateCycles(const SeparableShape &shape,
                             const SeparableTiling &tile) {
  constexpr double kCacheBytes = 32, kOperations = 64, kProductBytes = 2048;
  constexpr double kLatency = 800, kStep = 400, kActivation = 8;
  constexpr int64_t kBytesForTwoBlocks = int64_t(80) * 1024;
  int64_t steps = divideCeilSigned(shape.depth, tile.depth);
  auto filtered = double(steps * tile.depth * tile.countPixels());
  double load =
      double(shape.depth * countChannelBytes(shape, tile)) / kCacheBytes;
  double work =
      filtered * ((double(shape.taps) + kActivation) / kOperations +
                  double(tile.columns * shape.elementBytes) / kProductBytes) +
      double(4 * tile.countPixels() * tile.columns) / kCacheBytes;

  int64_t blocks = tile.countBlocks(shape);
  int64_t turns = divideCeilSigned(blocks, shape.multiprocessors);
  int64_t resident = countSharedBytes(shape, tile) > kBytesForTwoBlocks ? 1 : 2;
  double waiting = double(divideCeilSigned(turns, resident)) *
                   (2 * kLatency + double(steps) * kStep);
  // All blocks share the cache, so their loads count once more, on average.
  return double(turns) * (load + work) + waiting +
         load * double(blocks) / double(shape.multiprocessors);
}

SeparableTiling SeparableTiling::choose(const SeparableShape &shape) {
  constexpr int64_t kMaxPixels = 256, kMaxStageBytes = int64_t(32) * 1024;
  SeparableTiling best{};
  std::pair<int64_t, double> least = {INT64_MAX, INFINITY};
  auto consider = [&](SeparableTiling tile) {
    for (int64_t depth : {64, 32, 16}) {
      int64_t stageBytes = depth * countChannelBytes(shape, tile);
      if (depth > kFragmentRows &&
          (depth >= 2 * shape.depth || stageBytes > kMaxStageBytes))
        continue;
      tile.depth = depth;
      tile.stages = std::min<int64_t>(divideCeilSigned(shape.depth, depth),
                                      2 * stageBytes > kMaxStageBytes ? 2 : 3);
      std::pair<int64_t, double> cost = {
          std::max(countSharedBytes(shape, tile), shape.sharedBytes),
          estimateCycles(shape, tile)};
      if (cost < least)
        std::tie(least, best) = std::pair(cost, tile);
    }
  };

  // Rows of a tile that are neither whole nor a line long would waste sectors,
  // and so would a single row.
  constexpr int64_t kLineBytes = 128;
  auto leastWidth = int64_t(llvm::PowerOf2Ceil(
      std::clamp(shape.x.pixels, kRun, kLineBytes / shape.imageElementBytes)));
  for (int64_t pixels = kFragmentRows; pixels <= kMaxPixels; pixels *= 2)
    for (int64_t width = leastWidth; 2 * width <= pixels; width *= 2)
      for (int64_t warps = 1; warps <= std::min(pixels / kFragmentRows, kWarps);
           warps *= 2) {
        // A warp has at most four fragments of pixels, and eight of columns.
        int64_t unit = kFragmentColumns * kWarps / warps;
        int64_t limit = std::min(
            {8 * unit, kMaxSums / pixels, roundUp(shape.columns, unit)});
        for (int64_t columns = unit;
             columns <= limit && pixels <= 4 * kFragmentRows * warps;
             columns += unit)
          consider({pixels / width, width, columns, warps});
      }
  return best;
}

} // namespace vtc::hardware

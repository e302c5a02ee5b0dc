//===- GPUTiles.h - How a GPU kernel will be cut into blocks ----*- C++ -*-===//
//
// The schedules search thousands of tilings, which is too slow for a planner.
// These forecasts weigh the same forces over a few.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_LIB_PLANNING_COST_GPUTILES_H
#define VTC_LIB_PLANNING_COST_GPUTILES_H

#include "Work.h"

namespace vtc::cost {

struct Tiling {
  static Tiling get(const Target &target, const Product &product,
                    ArrayRef<Nest> results, ArrayRef<Nest> inlined);

  /// How often an element of each operand is loaded, halos included.
  double lhsReads = 1, rhsReads = 1;
  /// The blocks that share the depth of one tile.
  int64_t parts = 1;
  /// The most results that a thread stores at once.
  int64_t resultWidth = 4;
  /// If `wgmma` does the products, their time and that of their loads.
  std::optional<double> warpgroupUs;
  /// Whether vectors run along the channels of a depthwise convolution.
  bool isAlongBatch = false;
  /// The copies for each load of `lhs`, if padding is copied too.
  double lhsCopies = 1;
  /// Whether a few rows meet a matrix that is read once.
  bool isStreaming = false;
  /// Whether the sums pass through scratch memory, even in one part.
  bool joinsTiles = false;
  /// The work of the busiest multiprocessor, over what it would be if the tiles
  /// were not widened.
  double imbalance = 1;
};

/// Of a kernel with an inlined product, whose blocks may be few.
struct FusedTiling {
  static FusedTiling getWholeRows(const Target &target, const Product &product);
  static FusedTiling getSeparable(const Target &target,
                                  const Product &depthwise,
                                  const Product &pointwise);

  /// How often an element of each operand of the inlined product is loaded.
  double lhsReads, rhsReads;
  int64_t blocks;
  /// The tiles of the result that share a column, and those that share a row.
  int64_t rowTiles, columnTiles;
};

struct AttentionTiling {
  static AttentionTiling get(const Target &target, const Attention &attention);

  /// Of the result of one group.
  int64_t rowTiles, columnTiles;
  /// The blocks that share the keys of one tile.
  int64_t parts;
  /// The heads whose rows lie in one tile.
  int64_t tileHeads = 1;
  bool usesWarpgroups = false;
  /// Whether a block first reads the masks, to find the tiles that it needs.
  bool surveysKeys = false;
  /// The parts of the scores in tiles that are not skipped, and in tiles that
  /// need their masks.
  double visited = 1, masked = 1;
};

} // namespace vtc::cost

#endif // VTC_LIB_PLANNING_COST_GPUTILES_H

//===- Expansion.h - A pointwise convolution inside a depthwise -*- C++ -*-===//
//
// An inverted bottleneck expands a few channels to many, and filters each. The
// wide image between the two is the largest tensor of such a network, yet costs
// only a few multiply-adds for each element. Marked `vtensor.inlined`, the
// pointwise convolution has no kernel: each block of the depthwise one computes
// its own tile of that image, halo included, into shared memory.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_DIALECT_VTENSOR_IR_EXPANSION_H
#define VTC_DIALECT_VTENSOR_IR_EXPANSION_H

#include "VTC/Dialect/VTensor/IR/InlinedProduct.h"

namespace vtc::vtensor {

struct Expansion {
  /// The channels of a block, which share each load of the narrow image.
  static constexpr int64_t kChannels = 16;
  /// The pixels of such a load.
  static constexpr int64_t kPixels = 4;
  /// The rows of results of a block: more, if the window has a deep halo.
  static int64_t countRows(int64_t stride, int64_t taps) {
    return stride == 1 || taps > 3 ? 4 : 2;
  }

  /// Matches if `depthwise` reads a padded tensor of the shape of `pointwise`.
  static Matched<Expansion> match(const Contraction &pointwise,
                                  const Contraction &depthwise);

  /// A rule of thumb for an A100, for callers without the cost model by which
  /// `--vtc-choose-fusions` decides. `epilogueCost` is the work on each element
  /// of the wide image, in additions.
  bool isWorthwhile(int64_t epilogueCost) const;

  Contraction pointwise;
  /// Of its operands, over the padded image's dimensions and a narrow channel.
  Coords inputCoords, weightCoords;
  int64_t depth;
  /// Of the depthwise convolution, from row to row.
  int64_t stride, taps;
};

} // namespace vtc::vtensor

#endif // VTC_DIALECT_VTENSOR_IR_EXPANSION_H
